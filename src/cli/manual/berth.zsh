#compdef berth
local -a offers
if (( CURRENT == 2 )); then
    offers=(${(f)"$(berth manual words 2>/dev/null)"})
else
    offers=(${(f)"$(berth manual words -- $words[2] 2>/dev/null)"})
    if [[ $PREFIX == -* ]]; then
        offers=(${(M)offers:#-*})
    elif (( CURRENT == 3 )); then
        offers=(${offers:#-*})
    else
        offers=()
    fi
fi
offers=(${${offers%$'\t'}/$'\t'/:})
_describe berth offers || _files
