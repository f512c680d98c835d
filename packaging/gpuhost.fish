# Completion of gpuhost's commands, options and ready scripts in fish.
function __gpuhost_candidates
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    for candidate in ($words[1] --complete $words[2..] "$current" 2>/dev/null)
        if test "$candidate" = :files
            __fish_complete_path "$current"
        else
            printf '%s\n' $candidate
        end
    end
end
complete -c gpuhost -f -a '(__gpuhost_candidates)'
