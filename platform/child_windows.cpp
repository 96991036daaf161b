#include <windows.h>
// windows.h comes first.
#include <fcntl.h>
#include <fmt/core.h>
#include <io.h>

#include <aicf/base/error.hpp>
#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <system_error>

#include <aicf/base/path.hpp>
#include "platform/child.hpp"

namespace aicf::platform {
namespace {

constexpr DWORD kAborted = 0xC0000409;  // as the Universal C Runtime reports abort()
constexpr DWORD kOutOfMemory = 0xC0000017;
constexpr DWORD kEndedByTaskManager = 1;
constexpr DWORD kPipeBytes = 1 << 20;

struct Closer {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, Closer>;

[[noreturn]] void fail(const std::string& doing) {
  const int error = static_cast<int>(GetLastError());
  throw base::Error(AICF_ERROR, "cannot " + doing + ": " + std::system_category().message(error));
}

std::wstring wide(const std::string& text) { return base::to_path(text).native(); }

/// Backslashes are special only in front of a quote.
std::wstring command_line(const std::vector<std::string>& arguments) {
  std::wstring line;
  for (const std::string& argument : arguments) {
    line += line.empty() ? L"\"" : L" \"";
    size_t backslashes = 0;
    for (const wchar_t character : wide(argument)) {
      if (character == L'"') line.append(backslashes + 1, L'\\');
      backslashes = character == L'\\' ? backslashes + 1 : 0;
      line += character;
    }
    line.append(backslashes, L'\\') += L'"';
  }
  return line;
}

std::wstring environment_with(const std::vector<std::string>& overrides) {
  std::vector<std::wstring> given(overrides.size());
  std::ranges::transform(overrides, given.begin(), wide);
  std::wstring block;
  const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> own(GetEnvironmentStringsW(),
                                                                         FreeEnvironmentStringsW);
  for (const wchar_t* entry = own.get(); *entry != L'\0'; entry += wcslen(entry) + 1) {
    const auto replaces = [&](const std::wstring& variable) {
      return _wcsnicmp(variable.c_str(), entry, variable.find(L'=') + 1) == 0;
    };
    if (std::ranges::none_of(given, replaces)) block.append(entry) += L'\0';
  }
  for (const std::wstring& variable : given) block.append(variable) += L'\0';
  return block += L'\0';
}

/// Null if there is no such handle.
Handle duplicate(HANDLE handle, bool inheritable) {
  const HANDLE self = GetCurrentProcess();
  HANDLE copy = nullptr;
  if (handle == nullptr || handle == INVALID_HANDLE_VALUE) return nullptr;
  DuplicateHandle(self, handle, self, &copy, 0, inheritable, DUPLICATE_SAME_ACCESS);
  return Handle(copy);
}

Handle inheritable_nothing() {
  const Handle nothing(CreateFileW(L"NUL", GENERIC_READ | GENERIC_WRITE,
                                   FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr, OPEN_EXISTING, 0,
                                   nullptr));
  return duplicate(nothing.get(), true);
}

/// The child is suspended, and has inherited its three streams alone.
PROCESS_INFORMATION spawn(const ChildCommand& command, HANDLE input_pipe, HANDLE pipe) {
  const Handle input = duplicate(input_pipe, true);
  const Handle output = duplicate(pipe, true);
  Handle errors = command.quiet ? nullptr : duplicate(GetStdHandle(STD_ERROR_HANDLE), true);
  if (errors == nullptr) errors = inheritable_nothing();
  std::array<HANDLE, 3> streams{input.get(), output.get(), errors.get()};

  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
  std::vector<std::byte> attributes(size);
  STARTUPINFOEXW start{};
  start.StartupInfo.cb = sizeof start;
  start.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
  start.StartupInfo.hStdInput = streams[0];
  start.StartupInfo.hStdOutput = streams[1];
  start.StartupInfo.hStdError = streams[2];
  start.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data());
  if (!InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &size)) fail("start a child");
  const std::unique_ptr<_PROC_THREAD_ATTRIBUTE_LIST, decltype(&DeleteProcThreadAttributeList)> list(
      start.lpAttributeList, DeleteProcThreadAttributeList);

  // A host without a console would get a window for each child.
  const DWORD flags = EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT | CREATE_SUSPENDED |
                      (GetConsoleCP() == 0 ? DETACHED_PROCESS : 0);
  std::wstring line = command_line(command.arguments);
  std::wstring environment = environment_with(command.environment);
  const std::wstring program = wide(command.arguments[0]);
  PROCESS_INFORMATION child{};
  if (!UpdateProcThreadAttribute(list.get(), 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, streams.data(),
                                 sizeof streams, nullptr, nullptr)) {
    fail("start a child");
  }
  // Wine reports an internal error when a new process's random heap takes an address that it needs.
  for (int attempt = 1; !CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE, flags,
                                        environment.data(), nullptr, &start.StartupInfo, &child);
       ++attempt) {
    if (GetLastError() != ERROR_INTERNAL_ERROR || attempt == 3) {
      fail("start " + command.arguments[0]);
    }
  }
  return child;
}

void die(DWORD code) { TerminateProcess(GetCurrentProcess(), code); }

LONG WINAPI die_of(EXCEPTION_POINTERS* exception) {
  die(exception->ExceptionRecord->ExceptionCode);
  return EXCEPTION_EXECUTE_HANDLER;
}

}  // namespace

struct Child::State {
  Handle job;  // the system ends its members when this is closed, even by this process's death
  Handle process;
  Handle input;
  Handle output;
};

Child::Child(const ChildCommand& command) : state_(std::make_unique<State>()) {
  HANDLE reader = nullptr;
  HANDLE writer = nullptr;
  if (!CreatePipe(&reader, &writer, nullptr, kPipeBytes)) fail("make a pipe");
  state_->output.reset(reader);
  const Handle its_output(writer);
  if (!CreatePipe(&reader, &writer, nullptr, kPipeBytes)) fail("make a pipe");
  const Handle its_input(reader);
  state_->input.reset(writer);
  const PROCESS_INFORMATION child = spawn(command, its_input.get(), its_output.get());
  state_->process.reset(child.hProcess);

  state_->job.reset(CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
  SetInformationJobObject(state_->job.get(), JobObjectExtendedLimitInformation, &limits,
                          sizeof limits);
  AssignProcessToJobObject(state_->job.get(), child.hProcess);
  ResumeThread(Handle(child.hThread).get());
}

Child::~Child() {
  constexpr DWORD kMostMilliseconds = 10'000;
  TerminateProcess(state_->process.get(), kEndedByTaskManager);
  WaitForSingleObject(state_->process.get(), kMostMilliseconds);  // until it lets go of its files
}

bool Child::read_into(std::string& text) {
  DWORD count = 0;
  if (!PeekNamedPipe(state_->output.get(), nullptr, 0, nullptr, &count, nullptr) || count == 0) {
    WaitForSingleObject(state_->process.get(), 10);
    return false;
  }
  const size_t start = text.size();
  text.resize(start + count);
  if (!ReadFile(state_->output.get(), &text[start], count, &count, nullptr)) count = 0;
  text.resize(start + count);
  return count != 0;
}

void Child::write(std::string_view text) {
  DWORD written = 0;
  WriteFile(state_->input.get(), text.data(), static_cast<DWORD>(text.size()), &written, nullptr);
}

std::optional<ChildEnd> Child::end() {
  constexpr DWORD kSeverity = 0xF0000000;
  if (WaitForSingleObject(state_->process.get(), 0) == WAIT_TIMEOUT) return std::nullopt;
  DWORD code = 0;
  GetExitCodeProcess(state_->process.get(), &code);
  const bool crashed = (code & kSeverity) == 0xC0000000 || (code & kSeverity) == 0x80000000;
  return ChildEnd{crashed ? ChildEnd::Kind::crashed : ChildEnd::Kind::exited,
                  static_cast<int>(code)};
}

std::string Child::name_of_crash(int code) {
  switch (static_cast<DWORD>(code)) {
    case EXCEPTION_ACCESS_VIOLATION: return "Access violation";
    case EXCEPTION_ILLEGAL_INSTRUCTION: return "Illegal instruction";
    case EXCEPTION_INT_DIVIDE_BY_ZERO: return "Division by zero";
    case EXCEPTION_STACK_OVERFLOW: return "Stack overflow";
    case kAborted: return "Aborted";
    default: return fmt::format("exception {:#x}", static_cast<DWORD>(code));
  }
}

bool ChildEnd::killed_from_outside() const {
  constexpr std::array<DWORD, 3> kCodes{CONTROL_C_EXIT, kOutOfMemory, kEndedByTaskManager};
  return std::ranges::count(kCodes, static_cast<DWORD>(code)) != 0;
}

// Its job ties it to the parent.
ParentLink::ParentLink()
    : input_(_fdopen(_dup(_fileno(stdin)), "rb")),
      output_(
          reinterpret_cast<intptr_t>(duplicate(GetStdHandle(STD_OUTPUT_HANDLE), false).release())) {
  if (input_ == nullptr || output_ == 0 || std::freopen("NUL", "r", stdin) == nullptr) {
    fail("keep standard input and output");
  }
  _setmode(_fileno(input_), _O_BINARY);
  _dup2(_fileno(stderr), _fileno(stdout));
  SetStdHandle(STD_OUTPUT_HANDLE, GetStdHandle(STD_ERROR_HANDLE));
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
  SetUnhandledExceptionFilter(die_of);
  // The C runtime would end the process with a plain exit code.
  std::signal(SIGABRT, [](int) { die(kAborted); });
  std::signal(SIGSEGV, [](int) { die(EXCEPTION_ACCESS_VIOLATION); });
}

void ParentLink::write(std::string_view text) const {
  DWORD written = 0;
  if (!WriteFile(reinterpret_cast<HANDLE>(output_), text.data(), static_cast<DWORD>(text.size()),
                 &written, nullptr)) {
    fail("write to the parent process");
  }
}

}  // namespace aicf::platform
