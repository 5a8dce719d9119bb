/* The whole environment of a sandbox, in a jail and in a pod. */
#pragma once

#include <stdio.h>

#include "base/util.h"
#include "wire/egress.h"

#define OWN_HOSTS "localhost,.localhost,sandbox,127.0.0.1,127.0.0.0/8,0.0.0.0,::1"

/* Set also where egress is off: the guest then answers with the option that turns it on. Programs
 * differ in which case they read. */
#define PROXY_VARIABLES                                                         \
    "http_proxy=" EGRESS_URL, "https_proxy=" EGRESS_URL, "no_proxy=" OWN_HOSTS, \
        "HTTP_PROXY=" EGRESS_URL, "HTTPS_PROXY=" EGRESS_URL, "NO_PROXY=" OWN_HOSTS

/* It points into itself, so it is not to be copied. */
struct environment {
    const char *variables[24]; /* ends in NULL */
    char threads[48];
};

static inline void environment_init(struct environment *environment, int64_t millicpus)
{
    static const char path[] =
        "PATH=" SANDBOX_HOME
        "/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    static const char home[] = "HOME=" SANDBOX_HOME;
    *environment = (struct environment){
        .variables = {path, home, "USER=user", "LOGNAME=user", "SHELL=/bin/bash", "LANG=C.UTF-8",
                      "TERM=dumb", "PAGER=cat", "MPLBACKEND=agg", "PYTHONUNBUFFERED=1",
                      PROXY_VARIABLES, environment->threads}};
    /* Numerical libraries would otherwise start a thread for each of the host's cores. */
    long cores = MIN((millicpus + 999) / 1000, sysconf(_SC_NPROCESSORS_ONLN));
    snprintf(environment->threads, sizeof environment->threads, "OMP_NUM_THREADS=%ld",
             MAX(cores, 1));
}
