/* thread.c: see thread.h. */
#include "core/thread.h"

#include <signal.h>
#include <string.h>

/* Under SQLITE_CONFIG_SINGLETHREAD, all mutexes are one dummy. */
bool ks_threads_may_allocate(void) {
  return sqlite3_threadsafe() && sqlite3_mutex_alloc(SQLITE_MUTEX_STATIC_APP1) !=
                                     sqlite3_mutex_alloc(SQLITE_MUTEX_STATIC_APP2);
}

int ks_thread_start(pthread_t *thread, void *(*body)(void *), void *argument, KsError *err) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int code = pthread_create(thread, NULL, body, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return code ? ks_fail(err, "cannot start a thread: %s", strerror(code)) : SQLITE_OK;
}
