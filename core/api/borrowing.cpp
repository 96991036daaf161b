#include "core/api/borrowing.hpp"

#include <aicf/base/text.hpp>
#include <utility>

#include "core/api/barrier.hpp"
#include "core/model/request.hpp"

namespace aicf::core {
namespace {

struct Loan {
  AicfWorkspaceLender lend;
  void* self;
};

thread_local const Loan* offered_loan = nullptr;

}  // namespace

void* borrow_from_caller(uint64_t size, std::optional<uint64_t> capture_id) {
  const Loan* loan = std::exchange(offered_loan, nullptr);  // the lender may make calls of its own
  if (loan == nullptr) return nullptr;
  void* memory = nullptr;
  const Status status = loan->lend(loan->self, size, capture_id ? &*capture_id : nullptr, &memory);
  if (status != AICF_OK) {
    throw base::Error(status, base::cat("the lender failed to give ", size, " bytes of workspace"));
  }
  if (alignment_of(memory) != AICF_MAX_ALIGNMENT) {
    base::reject("the workspace that was lent is not aligned to 256 bytes");
  }
  return memory;
}

}  // namespace aicf::core

AicfStatus AICF_CALL aicf_run_borrowing(AicfContext* context, const AicfRequest* request,
                                        AicfWorkspaceLender lend, void* self) {
  using namespace aicf::core;
  if (lend == nullptr) return fail(AICF_INVALID_ARGUMENT, "the lender is null");
  const Loan loan{lend, self};
  const Loan* outer = std::exchange(offered_loan, &loan);
  const AicfStatus status = aicf_run(context, request);
  offered_loan = outer;
  return status;
}
