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
constexpr size_t kFewestAnswers = 4;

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

  void within(int64_t first, int64_t end, const Question& question) const {
    fill(intermediate, first, end, kPoison);
    const Question readers = part_of(*steps, question, true);
    fill(intermediate, first, end, kOrdinary);
    if (readers.positions.empty()) return;
    const double asking = kWorkOfAsking + static_cast<double>(readers.positions.size()) *
                                              steps->work_per_element(question.step);
    if (end - first <= 1 || static_cast<double>(end - first) * work_per_element <= 4 * asking) {
      return take(first, end);
    }
    within(first, first + (end - first) / 2, readers);
    within(first + (end - first) / 2, end, readers);
  }
};

NeededElements needed_for_all(StepReferences& steps, Question last, int repeats) {
  NeededElements needed;
  double whole_work = 0;
  for (size_t step = 0; step < last.step; ++step) {
    needed.questions.push_back(steps.output_of(step));
    const TensorDesc result = steps.result(step);
    fill(result, kOrdinary);
    whole_work += static_cast<double>(base::element_count(result)) * steps.work_per_element(step);
  }
  needed.questions.push_back(std::move(last));

  for (size_t step = needed.questions.size(); step-- > 0;) {
    std::vector<int64_t>& positions = needed.questions[step].positions;
    std::ranges::sort(positions);
    positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
    std::optional<Question> telling;  // of the step's answers, those that a NaN would change
    for (size_t earlier = 0; earlier < step && !positions.empty(); ++earlier) {
      if (!steps.reads(step, earlier)) continue;
      if (!telling) telling = part_of(steps, needed.questions[step], false);
      const bool tells_all = telling->positions.size() == positions.size();
      const Search search{&steps, steps.result(earlier), repeats * steps.work_per_element(earlier),
                          &needed.questions[earlier].positions};
      const int64_t count = base::element_count(search.intermediate);
      if (!is_real(search.intermediate.dtype) || (!tells_all && whole_work <= kSmallWork)) {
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
  NeededElements needed = needed_for_all(steps, last, repeats);
  for (size_t count = last.positions.size(); count > kFewestAnswers;) {
    const double work = work_of(steps, std::span(needed.questions).first(last.step));
    if (work <= budget) break;
    const double share = std::min(budget / work, 0.5);
    count = std::max(static_cast<size_t>(static_cast<double>(count) * share), kFewestAnswers);
    needed = needed_for_all(steps, thinned(last, count), repeats);
    needed.is_complete = false;
  }
  needed.questions.back() = last;  // what was computed for some answers often serves others
  for (size_t step = 0; step < last.step; ++step) fill(steps.result(step), kPoison);
  return needed;
}

}  // namespace aicf::harness
