/* The tools copy_in and copy_out, which the relay serves itself. */
#pragma once

#include "cli/mcp/job.h"

struct project;

/* `member` may be NULL. */
int project_open(const char *folder, const struct settings *settings, const char *session,
                 const char *member, struct project **out, struct error *err);
/* Accepts NULL. */
void project_close(struct project *project);

/* Whether the message calls one of them. Such messages must be served one at a time. */
bool project_claims(const struct message *message);

/* job_forward, with the two tools added. */
int project_serve(struct project *project, struct job *job, struct error *err);
