// An answer reads a range of an intermediate if NaN there makes it NaN. Ranges are halved for as
// long as that costs less than computing them.
#include "harness/data/needed_elements.hpp"

#include <aicf/base/tensor.hpp>
#include <cmath>
#include <cstring>

#include "harness/data/host_data.hpp"

namespace aicf::harness {
namespace {

using Question = StepReferences::Question;

/// Repeated, this byte is an ordinary number in every float dtype.
constexpr std::byte kOrdinary{0x3C};
/// In multiply-adds: what any question costs, and what may be spent rather than leave answers open.
constexpr double kWorkOfAsking = 0x1p12;
constexpr double kSmallWork = 0x1p20;
constexpr double kAskingsInSearch = 8;
constexpr size_t kFewestAnswers = 4;
/// From one search to the next. The first answers may happen to need nothing.
constexpr double kMostGrowth = 16;

void fill(const TensorDesc& dense, int64_t first, int64_t end, std::byte value) {
  const int64_t size = base::dtype_size(dense.dtype);
  std::fill_n(static_cast<std::byte*>(dense.data) + first * size, (end - first) * size, value);
}

void fill(const TensorDesc& dense, std::byte value) {
  if (is_real(dense.dtype)) fill(dense, 0, base::element_count(dense), value);
}

/// The part of a question whose answers are NaN or open just now, or the other part.
Question part_of(const StepReferences& steps, const Question& question, bool spoilt) {
  const StepReferences::Answers answers = steps.ask(question);
  Question part{question.step, question.operand};
  for (size_t i = 0; i < question.positions.size(); ++i) {
    if ((std::isnan(answers.values[i]) || std::isinf(answers.bounds[i])) == spoilt) {
      part.positions.push_back(question.positions[i]);
    }
  }
  return part;
}

struct Search {
  const StepReferences* steps;
  TensorDesc intermediate;
  double work_per_element;
  std::vector<int64_t>* found;

  void take(int64_t first, int64_t end) const {
    for (int64_t position = first; position < end; ++position) found->push_back(position);
  }

  /// Whether computing so many elements costs no more than asking a question so many times.
  [[nodiscard]] bool is_cheaper(int64_t elements, const Question& question, double times) const {
    const double asking = kWorkOfAsking + static_cast<double>(question.positions.size()) *
                                              steps->work_per_element(question.step);
    return static_cast<double>(elements) * work_per_element <= times * asking;
  }

  [[nodiscard]] Question readers_of(int64_t first, int64_t end, const Question& question) const {
    fill(intermediate, first, end, kPoison);
    Question readers = part_of(*steps, question, true);
    fill(intermediate, first, end, kOrdinary);
    return readers;
  }

  void within(int64_t first, int64_t end, const Question& question) const {
    const Question readers = readers_of(first, end, question);
    if (readers.positions.empty()) return;
    if (end - first <= 1 || is_cheaper(end - first, readers, kAskingsInSearch))
      return take(first, end);
    // Answers that all read some arbitrary element likely read the rest too, as of a row.
    if (const int64_t any = first + (end - first) / 3;
        readers.positions.size() == question.positions.size() &&
        readers_of(any, any + 1, readers).positions.size() == readers.positions.size()) {
      return take(first, end);
    }
    within(first, first + (end - first) / 2, readers);
    within(first + (end - first) / 2, end, readers);
  }
};

NeededElements needed_for_all(StepReferences& steps, Question last, int repeats) {
  NeededElements needed;
  for (size_t step = 0; step < last.step; ++step) {
    needed.questions.push_back(steps.output_of(step));
    fill(steps.result(step), kOrdinary);
  }
  needed.questions.push_back(std::move(last));

  for (size_t step = needed.questions.size(); step-- > 0;) {
    std::vector<int64_t>& positions = needed.questions[step].positions;
    std::ranges::sort(positions);
    positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
    std::optional<Question> telling;  // of the step's answers, those that a NaN would change
    for (size_t earlier = 0; earlier < step && !positions.empty(); ++earlier) {
      if (!steps.reads(step, earlier)) continue;
      const Search search{&steps, steps.result(earlier), repeats * steps.work_per_element(earlier),
                          &needed.questions[earlier].positions};
      const int64_t count = base::element_count(search.intermediate);
      if (!is_real(search.intermediate.dtype) ||
          search.is_cheaper(count, needed.questions[step], 1)) {
        search.take(0, count);
        continue;
      }
      if (!telling) telling = part_of(steps, needed.questions[step], false);
      const bool tells_all = telling->positions.size() == positions.size();
      if (!tells_all && steps.work() <= kSmallWork) {
        search.take(0, count);
      } else {
        search.within(0, count, *telling);
        needed.is_complete = needed.is_complete && tells_all;
      }
    }
  }
  return needed;
}

double work_of(const StepReferences& steps, std::span<const Question> questions) {
  double work = 0;
  for (const Question& question : questions) {
    work += static_cast<double>(question.positions.size()) * steps.work_per_element(question.step);
  }
  return work;
}

/// `count` of them, evenly spread from the first to the last.
Question thinned(const Question& question, size_t count) {
  Question fewer{question.step, question.operand};
  for (size_t i = 0; i < count; ++i) {
    fewer.positions.push_back(
        question.positions[i * (question.positions.size() - 1) / (count - 1)]);
  }
  return fewer;
}

}  // namespace

NeededElements needed_elements(StepReferences& steps, const Question& last, int repeats,
                               double budget) {
  const size_t all = last.positions.size();
  NeededElements needed;
  for (size_t count = steps.work() <= budget ? all : kFewestAnswers;;) {
    if (count >= all) {
      needed = needed_for_all(steps, last, repeats);
      break;
    }
    needed = needed_for_all(steps, thinned(last, count), repeats);
    needed.is_complete = false;
    const double work = work_of(steps, std::span(needed.questions).first(last.step));
    if (2 * work > budget) break;
    count *= static_cast<size_t>(std::clamp(budget / (work + 1), 2.0, kMostGrowth));
  }
  needed.questions.back() = last;  // what was computed for some answers often serves others
  for (size_t step = 0; step < last.step; ++step) fill(steps.result(step), kPoison);
  return needed;
}

}  // namespace aicf::harness
