/* Monotonic time in milliseconds, and waiting until a deadline on that clock. */
#pragma once

#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define NO_DEADLINE INT64_MAX

int64_t clock_now_ms(void);
int64_t clock_now_us(void);

/* Milliseconds since 1970, for records. */
int64_t clock_wall_ms(void);

/* poll(2) that survives signals. Returns the number of ready descriptors, 0 at the deadline. */
int clock_poll(struct pollfd *fds, nfds_t count, int64_t deadline_ms);

/* A condition for clock_cond_wait must be made by clock_cond_init. The wait returns false once
 * the deadline has passed. */
void clock_cond_init(pthread_cond_t *cond);
bool clock_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ms);
