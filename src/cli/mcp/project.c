#include "cli/mcp/project.h"
bool project_claims(const struct message *message)
{
    (void)message;
    return false;
}
int project_serve(struct project *project, struct job *job, struct error *err)
{
    (void)project;
    return job_forward(job, err);
}
