/* The settings. One table gives each its variable, default, range and help text, and from it come
 * parsing, validation, `berth serve --help` and docs/settings.md. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

/* Read-only once loaded. A text setting is never NULL. */
struct settings {
    const char *listen;
    const char *state_dir;
    bool group_access;
    const char *api_key;
    const char *url;
    bool enabled;
    int64_t request_max_bytes;
    int64_t max_connections;
    const char *tls_cert_file;
    const char *tls_key_file;
    const char *log_format;
    const char *log_level;

    int64_t cell_timeout_seconds;
    int64_t cell_timeout_max_seconds;
    int64_t cell_output_bytes;
    int64_t cell_result_bytes;
    int64_t cell_download_bytes;

    int64_t worker_memory_bytes;
    int64_t worker_millicpus;
    int64_t worker_pids;
    int64_t worker_disk_bytes;
    int64_t total_memory_bytes;
    int64_t id_base;
    bool require_cgroup;
    bool zygote;
    const char *trusted_templates;
    const char *python_preload;
    int64_t template_max_bytes;

    const char *allow;
    bool allow_internet;
    int64_t egress_connections;
    int64_t egress_connections_per_sandbox;
    int64_t egress_idle_seconds;

    int64_t warm_pool_min;
    int64_t pool_max_allocated;
    int64_t pool_target_idle;
    int64_t burst_idle_ttl_seconds;
    int64_t max_concurrent_creates;
    int64_t acquire_wait_seconds;
    int64_t acquire_queue_max;
    int64_t max_concurrent_per_member;
    int64_t lease_ttl_seconds;
    int64_t lease_heartbeat_seconds;

    int64_t workspace_max_bytes;
    int64_t member_storage_bytes;
    int64_t parked_memory_bytes;
    int64_t checkpoint_timeout_seconds;
    int64_t failed_commit_keep_seconds;
    bool workspace_persist;
    bool session_persist;
    int64_t session_timeout_seconds;
    int64_t session_wait_seconds;
    int64_t max_turns_per_member;

    bool session_reap_enabled;
    int64_t session_reap_idle_seconds;
    int64_t session_reap_interval_seconds;
    const char *deployment_id;

    const char *toolset;
    bool direct_tools_enabled;
    int64_t max_output_bytes;
    int64_t tool_result_max_rows;
    int64_t inline_result_budget_tokens;
    int64_t preview_max_bytes;
    int64_t hashline_state_max_bytes;
    const char *mcp_config;
    int64_t mcp_call_timeout_seconds;
    const char *mcp_allowed_hosts;
    const char *mcp_allowed_origins;
    int64_t cell_tool_calls_max;

    const char *llm_provider;
    const char *llm_base_url;
    const char *llm_model;
    const char *llm_api_key;
    int64_t llm_max_output_tokens;
    int64_t llm_context_max_tokens;
    int64_t llm_token_budget;
    bool llm_progressive_disclosure;
    bool llm_repeat_guard;
    const char *core_tools;
    int64_t delegate_timeout_seconds;

    const char *e2b_domain;
    const char *e2b_template_aliases;
    int64_t e2b_timeout_max_seconds;
    bool e2b_public_ports;

    const char *provider;
    const char *provider_url;
    const char *provider_sandbox_url;
    const char *provider_api_key;
    const char *provider_template;

    const char *lease_backend;
    const char *redis_url;
    const char *database_url;
    int64_t database_connections;
    const char *controller_url;
    const char *controller_token;
    const char *worker_image;
    const char *replica_url;
    int64_t replica_ttl_seconds;
    int64_t drain_seconds;

    const char *workspace_backend;
    bool workspace_adopt;
    const char *object_store_url;
    const char *object_store_region;
    const char *object_store_access_key_id;
    const char *object_store_secret_access_key;
    const char *object_store_session_token;
    const char *object_store_credentials_file;

    const char *kubernetes_url;
    const char *kubernetes_namespace;
    const char *kubernetes_account_dir;
    const char *worker_runtime_class;
    const char *worker_pod_file;
    int64_t worker_request_millicpus;
    int64_t worker_request_memory_bytes;

    struct buf env_file; /* owns the text that came from an env file */
};

enum setting_type {
    SETTING_TEXT,
    SETTING_BOOL,
    SETTING_COUNT,
    SETTING_BYTES, /* takes a K, M or G suffix, in powers of 1024 */
    SETTING_CPUS,  /* may be a fraction; held in thousandths */
};

struct setting {
    const char *group;
    const char *name;
    enum setting_type type;
    size_t offset; /* into struct settings */
    const char *fallback;
    int64_t min, max;
    const char *help;
};

/* Returns NULL for an unknown name. */
const struct setting *settings_find(const char *name);

/* Takes the defaults, then `env_file` (or NULL), then the NULL-terminated `environment`, which
 * must outlive the settings. Call settings_free whatever the result. */
int settings_load(struct settings *settings, const char *env_file, char *const environment[],
                  struct error *err);
void settings_free(struct settings *settings);

/* Sets one by name. `text` must outlive the settings. */
int settings_set(struct settings *settings, const char *name, const char *text, struct error *err);

/* Logs each SANDBOX_ variable that is not a setting: it is most likely a typing mistake. */
void settings_warn_unknown(char *const environment[]);

/* "a size from 1K to 1G" */
void settings_describe_range(const struct setting *setting, struct buf *out);
void settings_describe_text(struct buf *out);
void settings_describe_markdown(struct buf *out);
