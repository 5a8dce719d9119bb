/* Finding the service, again and again. */
#include "cli/mcp/link.h"

#include <string.h>

#include "base/log.h"

bool link_is_up(const struct link *link)
{
    return link->open && connection_is_current(&link->connection, link->settings);
}

static void compare_tools(const struct link *link)
{
    const struct settings *settings = link->settings;
    const struct buf *theirs = &link->connection.address.tools;
    cleanup_buf struct buf ours = {0};
    state_dir_describe_tools(settings, &ours);
    bool are_defaults = !*settings->mcp_config && settings->direct_tools_enabled &&
                        strcmp(settings->toolset, settings_find("SANDBOX_TOOLSET")->fallback) == 0;

    if (*settings->url && !are_defaults)
        log_warn("the settings of the service at SANDBOX_URL hold, not this command's (%s)",
                 buf_text(&ours));
    else if (theirs->length && strcmp(theirs->data, buf_text(&ours)) != 0)
        log_warn("the running service's settings hold (%s), not this command's (%s); to change "
                 "them, %s",
                 theirs->data, buf_text(&ours),
                 link->standalone ? "restart `berth serve`"
                                  : "first close every client that runs `berth mcp`");
}

int link_connect(struct link *link, struct error *err)
{
    connection_close(&link->connection);
    /* An embedded service would take the state folder from a `berth serve` that is restarting. */
    enum connection_need need = link->standalone ? NEED_RUNNING_SERVICE : NEED_LASTING_SERVICE;
    link->open = connection_open(&link->connection, link->settings, need, err) == 0;
    if (!link->open && link->standalone)
        return error_set(
            err, ERROR_LOST,
            "the Berth service has stopped; start `berth serve` again, or restart this "
            "MCP server to do without it");
    if (!link->open)
        return -1;
    link->standalone = !service_address_is_embedded(&link->connection.address);
    compare_tools(link);
    return 0;
}
