/* Changes its host's settings as it is loaded and unloaded, and whenever it is called. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <fenv.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int from_dependency(void) {
  fesetround(FE_UPWARD);
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); /* as -ffast-math does */
#endif
  signal(SIGUSR1, SIG_IGN);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR2);
  sigprocmask(SIG_BLOCK, &blocked, NULL);
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(sched_getcpu(), &cores);
  sched_setaffinity(0, sizeof cores, &cores);
  setlocale(LC_ALL, "C.UTF-8");
  setenv("UNRULY_ADDED", "yes", 1);
  unsetenv("UNRULY_REMOVED");
  umask(0);
  return chdir("/");
}

__attribute__((constructor, destructor)) static void disturb(void) { from_dependency(); }
