/* Every setting, once. After a change, `make docs` rewrites docs/settings.md. */
#include "base/settings_table.h"

#define AT(field) offsetof(struct settings, field)
#define K (INT64_C(1) << 10)
#define M (INT64_C(1) << 20)
#define G (INT64_C(1) << 30)
#define T (INT64_C(1) << 40)
#define DAY 86400

const struct setting settings_table[] = {
    {"Service", "SANDBOX_LISTEN", SETTING_TEXT, AT(listen), "127.0.0.1:7710", 0, 0,
     "Address and port to listen on. Port 0 picks a free one."},
    {"Service", "SANDBOX_STATE_DIR", SETTING_TEXT, AT(state_dir), "", 0, 0,
     "Where the service keeps its data, and where commands look for a local service. Empty means "
     "/var/lib/berth for root and ~/.local/state/berth for others."},
    {"Service", "SANDBOX_API_KEY", SETTING_TEXT, AT(api_key), "", 0, 0,
     "For the service, an admin key; empty generates one at first start. For other commands, the "
     "key to send."},
    {"Service", "SANDBOX_URL", SETTING_TEXT, AT(url), "", 0, 0,
     "The service that commands talk to. Empty finds a local one."},
    {"Service", "SANDBOX_ENABLED", SETTING_BOOL, AT(enabled), "true", 0, 0,
     "When false, calls that would run code get 503."},
    {"Service", "SANDBOX_REQUEST_MAX_BYTES", SETTING_BYTES, AT(request_max_bytes), "64M", K, G,
     "Largest request body. The bodies held at one time may total eight times this."},
    {"Service", "SANDBOX_MAX_CONNECTIONS", SETTING_COUNT, AT(max_connections), "2048", 1, 65536,
     "Most open HTTP connections. Further ones are closed at once."},
    {"Service", "SANDBOX_TLS_CERT_FILE", SETTING_TEXT, AT(tls_cert_file), "", 0, 0,
     "A certificate chain in PEM. With it and its key, the service speaks HTTPS."},
    {"Service", "SANDBOX_TLS_KEY_FILE", SETTING_TEXT, AT(tls_key_file), "", 0, 0,
     "The certificate's private key, in PEM."},

    {"Cells", "SANDBOX_CELL_TIMEOUT_SECONDS", SETTING_COUNT, AT(cell_timeout_seconds), "120", 1,
     DAY, "Time a cell may run when the call names none."},
    {"Cells", "SANDBOX_CELL_TIMEOUT_MAX_SECONDS", SETTING_COUNT, AT(cell_timeout_max_seconds),
     "3600", 1, DAY, "Longest time that a call may ask for, unless the default is longer."},
    {"Cells", "SANDBOX_CELL_OUTPUT_BYTES", SETTING_BYTES, AT(cell_output_bytes), "1M", K, 256 * M,
     "Output kept for each of stdout and stderr: three quarters from the start, one from the end."},
    {"Cells", "SANDBOX_CELL_RESULT_BYTES", SETTING_BYTES, AT(cell_result_bytes), "16M", K, 256 * M,
     "Total size of one cell's values, tables and plots."},
    {"Cells", "SANDBOX_CELL_DOWNLOAD_BYTES", SETTING_BYTES, AT(cell_download_bytes), "64M", K, G,
     "Total size of the files that one call may bring out."},

    {"Workers", "SANDBOX_WORKER_MEMORY_BYTES", SETTING_BYTES, AT(worker_memory_bytes), "4G", 32 * M,
     64 * T, "Memory for all of one sandbox's processes, and the files they write."},
    {"Workers", "SANDBOX_WORKER_CPUS", SETTING_CPUS, AT(worker_millicpus), "2", 10, 4096000,
     "Processor time for one sandbox, in cores."},
    {"Workers", "SANDBOX_WORKER_PIDS", SETTING_COUNT, AT(worker_pids), "512", 16, 4194304,
     "Processes and threads in one sandbox."},
    {"Workers", "SANDBOX_WORKER_DISK_BYTES", SETTING_BYTES, AT(worker_disk_bytes), "2G", M, 64 * T,
     "Size of one sandbox's writable layer, /tmp and /dev/shm included. It holds one file for "
     "each 4 KiB."},
    {"Workers", "SANDBOX_TOTAL_MEMORY_BYTES", SETTING_BYTES, AT(total_memory_bytes), "0", 0, 64 * T,
     "Memory for all sandboxes together. 0 means three quarters of what the host, or the "
     "service's cgroup, has."},
    {"Workers", "SANDBOX_REQUIRE_CGROUP", SETTING_BOOL, AT(require_cgroup), "false", 0, 0,
     "Refuse to start without a delegated cgroup, in place of falling back to rlimits."},
    {"Workers", "SANDBOX_ID_BASE", SETTING_COUNT, AT(id_base), "1879048192", 65536, 1879048192,
     "First of the host user ids that a service started as root gives to jails, 65,536 each."},
    {"Workers", "SANDBOX_ZYGOTE", SETTING_BOOL, AT(zygote), "true", 0, 0,
     "Fork Python kernels from a prepared process. When false each starts by itself, with its own "
     "address layout and hash seed."},
    {"Workers", "SANDBOX_PYTHON_PRELOAD", SETTING_TEXT, AT(python_preload),
     "numpy,pandas,matplotlib.pyplot", 0, 0,
     "Modules imported ahead of the call, separated by commas. Missing ones are passed over."},

    {"Pool", "SANDBOX_WARM_POOL_MIN", SETTING_COUNT, AT(warm_pool_min), "3", 0, 4000,
     "Fewest workers to keep allocated."},
    {"Pool", "SANDBOX_POOL_MAX_ALLOCATED", SETTING_COUNT, AT(pool_max_allocated), "32", 1, 4000,
     "Ceiling on workers, whatever their state."},
    {"Pool", "SANDBOX_POOL_TARGET_IDLE", SETTING_COUNT, AT(pool_target_idle), "1", 0, 4000,
     "Clean workers to keep in reserve while others are in use."},
    {"Pool", "SANDBOX_BURST_IDLE_TTL_SECONDS", SETTING_COUNT, AT(burst_idle_ttl_seconds), "300", 0,
     DAY, "Time that a surplus worker stays idle before it is deleted."},
    {"Pool", "SANDBOX_MAX_CONCURRENT_CREATES", SETTING_COUNT, AT(max_concurrent_creates), "3", 1,
     256, "Workers being created at one time."},
    {"Pool", "SANDBOX_ACQUIRE_WAIT_SECONDS", SETTING_COUNT, AT(acquire_wait_seconds), "30", 0, 3600,
     "Time that a call waits for a worker before it gets 429."},
    {"Pool", "SANDBOX_ACQUIRE_QUEUE_MAX", SETTING_COUNT, AT(acquire_queue_max), "256", 0, 65536,
     "Calls that may wait at one time."},
    {"Pool", "SANDBOX_MAX_CONCURRENT_PER_MEMBER", SETTING_COUNT, AT(max_concurrent_per_member), "2",
     1, 4000, "Workers that one member may hold at one time."},
    {"Pool", "SANDBOX_LEASE_TTL_SECONDS", SETTING_COUNT, AT(lease_ttl_seconds), "900", 2, DAY,
     "Time after its last heartbeat at which a lease expires and its worker is deleted."},
    {"Pool", "SANDBOX_LEASE_HEARTBEAT_SECONDS", SETTING_COUNT, AT(lease_heartbeat_seconds), "60", 1,
     DAY, "Time between a lease's heartbeats."},

    {"Sessions", "SANDBOX_WORKSPACE_MAX_BYTES", SETTING_BYTES, AT(workspace_max_bytes), "1G",
     64 * K, 16 * G, "Largest snapshot before compression, variables included."},
    {"Sessions", "SANDBOX_MEMBER_STORAGE_BYTES", SETTING_BYTES, AT(member_storage_bytes), "0", 0,
     64 * T, "Total size of one member's snapshots. 0 means no quota."},
    {"Sessions", "SANDBOX_PARKED_MEMORY_BYTES", SETTING_BYTES, AT(parked_memory_bytes), "0", 0,
     64 * T,
     "Resident memory and files of all parked workers together. 0 means a quarter of the host's "
     "memory."},
    {"Sessions", "SANDBOX_CHECKPOINT_TIMEOUT_SECONDS", SETTING_COUNT,
     AT(checkpoint_timeout_seconds), "30", 1, 600,
     "Time that a kernel has to save its variables, or to load them."},
    {"Sessions", "SANDBOX_FAILED_COMMIT_KEEP_SECONDS", SETTING_COUNT,
     AT(failed_commit_keep_seconds), "300", 1, DAY,
     "Time for which a worker is kept after a failed commit, so that the cause can be mended."},
    {"Sessions", "SANDBOX_WORKSPACE_PERSIST", SETTING_BOOL, AT(workspace_persist), "true", 0, 0,
     "When false nothing is stored, and each session holds a worker until it has been idle for the "
     "session timeout."},
    {"Sessions", "SANDBOX_SESSION_PERSIST", SETTING_BOOL, AT(session_persist), "true", 0, 0,
     "When false a session's sandbox is destroyed at the end of each turn, and of each call "
     "outside one."},
    {"Sessions", "SANDBOX_SESSION_TIMEOUT_SECONDS", SETTING_COUNT, AT(session_timeout_seconds),
     "1800", 1, 30 * DAY,
     "Time after which an open turn is committed and ended, and a silent terminal is closed."},
    {"Sessions", "SANDBOX_SESSION_WAIT_SECONDS", SETTING_COUNT, AT(session_wait_seconds), "300", 0,
     DAY, "Time that a call waits for earlier calls of its session before it gets 429."},

    {"Reaper", "SANDBOX_SESSION_REAP_ENABLED", SETTING_BOOL, AT(session_reap_enabled), "false", 0,
     0, "Sweep on a schedule. This deletes idle sessions, so set the idle time first."},
    {"Reaper", "SANDBOX_SESSION_REAP_IDLE_SECONDS", SETTING_COUNT, AT(session_reap_idle_seconds),
     "2592000", 0, 3650 * DAY,
     "Time without use after which a sweep retires a session. 0 means never."},
    {"Reaper", "SANDBOX_SESSION_REAP_INTERVAL_SECONDS", SETTING_COUNT,
     AT(session_reap_interval_seconds), "3600", 1, 30 * DAY, "Time between scheduled sweeps."},
    {"Reaper", "SANDBOX_DEPLOYMENT_ID", SETTING_TEXT, AT(deployment_id), "default", 0, 0,
     "The tag on this deployment's sandboxes. A sweep removes only orphans with exactly this tag."},

    {"E2B clients", "SANDBOX_E2B_DOMAIN", SETTING_TEXT, AT(e2b_domain), "", 0, 0,
     "The DOMAIN, with its port if it needs one, in the host names PORT-ID.DOMAIN of sandboxes' "
     "ports. Empty takes it from each request."},
    {"E2B clients", "SANDBOX_E2B_TEMPLATE_ALIASES", SETTING_TEXT, AT(e2b_template_aliases), "", 0,
     0, "More names for the default template, separated by commas."},
    {"E2B clients", "SANDBOX_E2B_TIMEOUT_MAX_SECONDS", SETTING_COUNT, AT(e2b_timeout_max_seconds),
     "86400", 1, 365 * DAY, "Longest time to live that a client may ask for."},
    {"E2B clients", "SANDBOX_E2B_PUBLIC_PORTS", SETTING_BOOL, AT(e2b_public_ports), "false", 0, 0,
     "Whether a sandbox's ports answer without its traffic token when its creator does not say."},

    {"Provider", "SANDBOX_PROVIDER", SETTING_TEXT, AT(provider), "berth", 0, 0,
     "Where sessions run: berth for this service's own jails, or e2b for an E2B-compatible "
     "service."},
    {"Provider", "SANDBOX_PROVIDER_URL", SETTING_TEXT, AT(provider_url), "", 0, 0,
     "That service's control plane, such as https://api.e2b.app."},
    {"Provider", "SANDBOX_PROVIDER_SANDBOX_URL", SETTING_TEXT, AT(provider_sandbox_url), "", 0, 0,
     "One address for all its sandboxes. Empty works it out from the control plane's."},
    {"Provider", "SANDBOX_PROVIDER_API_KEY", SETTING_TEXT, AT(provider_api_key), "", 0, 0,
     "The key for that service."},
    {"Provider", "SANDBOX_PROVIDER_TEMPLATE", SETTING_TEXT, AT(provider_template),
     "code-interpreter-v1", 0, 0, "The template of the sandboxes made there."},
    {0},
};
