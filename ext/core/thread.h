/* thread.h: threads of our own. They take no signals, which are the application's to handle. */
#ifndef KS_CORE_THREAD_H
#define KS_CORE_THREAD_H

#include "core/error.h"

#include <pthread.h>

/* Whether SQLite's allocator may be called from two threads. */
bool ks_threads_may_allocate(void);
int ks_thread_start(pthread_t *thread, void *(*body)(void *), void *argument, KsError *err);

#endif
