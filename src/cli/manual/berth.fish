# Completions of berth for fish.
function __berth_offers
    set -l typed (commandline -opc)
    set -l offers (berth manual words -- $typed[2] 2>/dev/null)
    if string match -q -- '-*' (commandline -ct)
        string match -- '-*' $offers
    else if test (count $typed) -le 2
        string match -v -- '-*' $offers
    end
end
complete -c berth -n '__berth_offers >/dev/null' -f -a '(__berth_offers)'
