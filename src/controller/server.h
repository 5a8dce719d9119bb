/* The controller's side of its protocol, and the inventory of workers by name. */
#pragma once

struct local;

/* Serves until the socket closes or carries anything malformed. The process must then exit:
 * threads may still be at work. */
void controller_serve(int socket, struct local *local);
