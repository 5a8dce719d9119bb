#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "delegate/delegate.h"
int delegator_open(struct toolbox *box, struct delegator **out, struct error *err)
{
    return 0;
}
void delegator_close(struct delegator *delegator)
{
}
