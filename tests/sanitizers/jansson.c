/* Threads share JSON values by jansson's counts, whose safety ThreadSanitizer cannot see. */
#include <jansson.h>

void __tsan_acquire(void *address);
const char *__tsan_default_suppressions(void);
__typeof__(json_delete) __real_json_delete, __wrap_json_delete;

/* Before its atomic step, each of these two in jansson.h reads the count plainly, only to see if
 * the value is true, false or null. */
const char *__tsan_default_suppressions(void)
{
    return "race_top:^json_incref$\nrace_top:^json_decref$\n";
}

/* The library frees a value only once its count is 0, and so after every other holder's use. */
void __wrap_json_delete(json_t *json)
{
    __tsan_acquire((void *)&json->refcount);
    __real_json_delete(json);
}
