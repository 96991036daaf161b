"""The manual's links lead to files and headings that exist."""

import re
import unittest
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md"), *CHECKOUT.glob("sdk/**/*.md")]


def prose_of(page: Path) -> str:
    text = page.read_text(encoding="utf-8")
    return re.sub(r"^```.*?^```", "", text, flags=re.MULTILINE | re.DOTALL)


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page: Path) -> list[tuple[Path, str]]:
    found = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


class Links(unittest.TestCase):
    def test_every_link_resolves(self) -> None:
        broken = [
            f"{page.relative_to(CHECKOUT)}: {target}#{anchor}"
            for page in PAGES
            for target, anchor in links_of(page)
            if not target.exists() or (anchor and anchor not in anchors_of(target))
        ]
        self.assertEqual(broken, [])

    def test_the_readme_leads_to_every_page(self) -> None:
        linked = {target for target, _ in links_of(CHECKOUT / "README.md")}
        self.assertEqual(set(CHECKOUT.glob("docs/**/*.md")) - linked, set())


if __name__ == "__main__":
    unittest.main()
