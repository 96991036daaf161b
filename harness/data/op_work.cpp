#include "harness/data/op_work.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/text.hpp>
#include <cstring>

namespace aicf::harness {
namespace {

core::WorkerChannel* listening_parent = nullptr;

}  // namespace

void report_op_work_to(core::WorkerChannel& parent) { listening_parent = &parent; }

// Built-in ops, whose names have no dot, are spared the messages.
OpWork::OpWork(const AicfOpDesc& op, std::string_view part)
    : parent_(std::strchr(op.name, '.') != nullptr ? listening_parent : nullptr) {
  if (parent_ != nullptr) parent_->begin_op_work(base::cat("the ", part, " of ", op.name));
}

OpWork::~OpWork() {
  if (parent_ != nullptr) base::guarded(nullptr, 0, [this] { parent_->end_op_work(); });
}

}  // namespace aicf::harness
