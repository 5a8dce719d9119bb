# Completions of berth for bash.
_berth() {
    local current=${COMP_WORDS[COMP_CWORD]} command=() word
    [ "$COMP_CWORD" -eq 1 ] || command=("${COMP_WORDS[1]}")
    COMPREPLY=()
    while read -r word _; do
        # An option once a dash is typed, and an action only straight after its command.
        case $word in
        -*) [[ $current == -* ]] ;;
        *) [ "$COMP_CWORD" -le 2 ] ;;
        esac && [[ $word == "$current"* ]] && COMPREPLY+=("$word")
    done < <(berth manual words -- "${command[@]}" 2>/dev/null)
    return 0
}
complete -o default -F _berth berth
