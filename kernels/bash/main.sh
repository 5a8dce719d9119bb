# shellcheck shell=bash
# The bash kernel: one shell that runs each cell of a context, and so keeps its variables, functions
# and working folder. It answers as the other kernels do (src/guest/kernel.h). A request is fields
# that each end in NUL:
#
#     run | checkpoint | restore
#     the code, or the checkpoint's folder
#     the folder to start in
#     NAME=VALUE ..., and an empty field: the variables to start with
#     the same, for this cell only
#
# Bash can neither leave a cell half-way nor go on after `exit`. So at an interrupt or an exit it
# writes its state down as a script, and becomes a new bash that reads it.
#
# Descriptors: 247 is the control socket, and 248 and 249 are the guest's stdout and stderr. They
# keep clear of the round numbers that scripts like to use for locks.

__berth_read_list() {
    local -n __berth_list=$1
    local __berth_field
    __berth_list=()
    while IFS= builtin read -r -d '' -u 247 __berth_field && [[ $__berth_field ]]; do
        __berth_list+=("$__berth_field")
    done
}

__berth_receive() {
    local TMOUT=0
    IFS= builtin read -r -d '' -u 247 __berth_op || return
    IFS= builtin read -r -d '' -u 247 __berth_text
    IFS= builtin read -r -d '' -u 247 __berth_folder
    __berth_read_list __berth_first_env
    __berth_read_list __berth_cell_env
}

__berth_answer() {
    builtin printf 'done %s\n' "$1" >&247
}

__berth_export() {
    if [[ $1 =~ ^[A-Za-z_][A-Za-z0-9_]*= ]]; then
        builtin export -- "${1?}"
    else
        builtin printf '[berth] bash cannot have a variable named %s\n' "${1%%=*}" >&2
        return 1
    fi
}

# Notes what the shell was given, so that a checkpoint holds only what the cells have changed.
__berth_set_up() {
    local __berth_entry __berth_name
    builtin cd -- "$__berth_folder" || :
    for __berth_entry in "${__berth_first_env[@]}"; do
        __berth_export "$__berth_entry"
    done
    for __berth_name in $(builtin compgen -e); do
        __berth_given[$__berth_name]=${!__berth_name@A}
    done
    __berth_is_set_up=1
}

__berth_begin_cell() {
    local __berth_entry __berth_name __berth_before
    __berth_undo=
    for __berth_entry in "${__berth_cell_env[@]}"; do
        __berth_name=${__berth_entry%%=*}
        __berth_before=$(builtin declare -p -- "$__berth_name" 2>/dev/null)
        __berth_export "$__berth_entry" || continue
        __berth_undo+="builtin unset -v $__berth_name; ${__berth_before/#declare/declare -g}"$'\n'
    done
    builtin trap '{ __berth_start_over 130; } 2>/dev/null' INT
    __berth_running=1
}

# The options that would end the kernel, or trace it, last for one cell.
__berth_end_cell() {
    builtin set +euxv
    __berth_running=
    builtin trap - ERR DEBUG RETURN
    builtin eval "$__berth_undo"
}

# Prints a script that makes a new shell like this one; with "changes", a shell that was set up.
# Call it in a subshell.
__berth_describe() {
    local __berth_name
    builtin shopt -p | while builtin read -r __berth_name; do
        [[ $__berth_name == *@(compat|login_shell|restricted_shell)* ]] ||
            builtin printf '%s\n' "$__berth_name"
    done
    builtin umask -p
    builtin printf 'builtin cd -- %q || __berth_folder_lost=1\n' "$PWD"
    builtin compgen -v | while IFS= builtin read -r __berth_name; do
        case $__berth_name in
        __berth_* | _ | BASH* | COMP_WORDBREAKS | DIRSTACK | EPOCH* | EUID | FUNCNAME | GROUPS | \
            HISTCMD | LINENO | PIPESTATUS | PPID | PWD | RANDOM | SECONDS | SHELLOPTS | SHLVL | \
            SRANDOM | UID) continue ;;
        esac
        [[ $1 == changes && ${!__berth_name@A} == "${__berth_given[$__berth_name]-}" ]] ||
            builtin declare -p -- "$__berth_name"
    done
    for __berth_name in "${!__berth_given[@]}"; do
        [[ -v $__berth_name ]] || builtin printf 'unset -v %s\n' "$__berth_name"
    done
    builtin compgen -A function | while IFS= builtin read -r __berth_name; do
        [[ $__berth_name != __berth_* ]] || continue
        builtin declare -pf -- "$__berth_name"
    done
    builtin alias -p
    builtin set +o
}

__berth_checkpoint() {
    (
        __berth_describe changes >|"$__berth_text/draft" &&
            builtin command -p mv -f -- "$__berth_text/draft" "$__berth_text/state"
    ) 2>/dev/null
}

# shellcheck disable=SC2317 # The traps call it.
__berth_start_over() {
    [[ $__berth_running ]] || return 0
    __berth_end_cell
    local __berth_state
    # The guest kills our commands if this takes too long. Half a state would hide the loss.
    __berth_state=$(
        builtin declare -p __berth_given __berth_is_set_up
        __berth_describe all
    ) || builtin kill -KILL $$
    # Not `builtin exec`, whose redirections would not last.
    exec -c "$__berth_bash" "$__berth_script" "$1" 63<<<"$__berth_state" </dev/null >&248 2>&249
}

declare -A __berth_given
declare -a __berth_first_env __berth_cell_env
__berth_bash=$BASH
__berth_script=$0
BASH_ARGV0=bash
shopt -s expand_aliases
trap : INT

# All that follows is read before any cell can define an alias. It is in no function, where
# `declare` would make local variables.
{
    if (($#)); then
        __berth_status=$1
        shift
        # shellcheck source=/dev/null
        builtin source /dev/fd/63 2>/dev/null
        exec 63<&-
        __berth_answer "{\"exit_code\":$__berth_status}"
    else
        exec 247<&3 3<&- 248>&1 249>&2
        builtin printf 'ready {}\n' >&247
    fi
    builtin trap '{ __berth_start_over $?; } 2>/dev/null' EXIT

    # shellcheck disable=SC2154 # __berth_receive sets them.
    while __berth_receive; do
        [[ $__berth_is_set_up ]] || __berth_set_up
        case $__berth_op in
        run)
            __berth_begin_cell
            # The loop is for a `break` or `continue` that has no loop of its own.
            # shellcheck disable=SC2043 source=/dev/null
            for _ in once; do builtin source /dev/fd/63 63<<<"$__berth_text"; done
            {
                __berth_status=$?
                __berth_end_cell
            } 2>/dev/null
            __berth_answer "{\"exit_code\":$__berth_status}"
            ;;
        checkpoint)
            if __berth_checkpoint; then
                __berth_answer '{}'
            else
                __berth_answer '{"error":{"value":"the file could not be written"}}'
            fi
            ;;
        restore)
            # shellcheck source=/dev/null
            builtin source "$__berth_text/state" >/dev/null 2>&1
            __berth_answer "{\"notices\":[${__berth_folder_lost:+\"The working folder is gone.\"}]}"
            ;;
        esac
    done
    builtin exit 0
}
