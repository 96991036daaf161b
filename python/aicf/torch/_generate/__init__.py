"""The decoding loop of Transformers' `generate()`, on a captured step of aicf's ops."""
