/* The agenda, as a binary heap. */
#include "agenda.h"

#include <stdlib.h>

void agenda_add(struct sim *sim, int64_t delay_ms, struct happening happening)
{
    struct world *world = &sim->world;
    if (world->agenda_count == world->agenda_capacity) {
        world->agenda_capacity = 2 * world->agenda_capacity + 64;
        world->agenda = reallocarray(world->agenda, world->agenda_capacity, sizeof happening);
        REQUIRE(sim, world->agenda, "the simulation has memory");
    }
    happening.due = sim->now + delay_ms;
    happening.generation = world->generation;

    size_t at = world->agenda_count++;
    for (; at > 0 && world->agenda[(at - 1) / 2].due > happening.due; at = (at - 1) / 2)
        world->agenda[at] = world->agenda[(at - 1) / 2];
    world->agenda[at] = happening;
}

struct happening agenda_take(struct world *world)
{
    struct happening *heap = world->agenda;
    struct happening soonest = heap[0];
    size_t count = --world->agenda_count;
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * child + 1) {
        if (child + 1 < count && heap[child + 1].due < heap[child].due)
            child++;
        if (heap[count].due <= heap[child].due)
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return soonest;
}
