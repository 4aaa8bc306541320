# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Completes asp and asp-COMMAND, through bash-completion. The build appends the entries of:
#   _asp_options[COMMAND]             its long options, and -- if a program may follow
#   _asp_arguments['COMMAND OPTION']  the long name, the argument's name, one or many, its words
#   _asp_arguments[COMMAND]           the same for its operands

declare -gA _asp_options=() _asp_arguments=()

# _asp_offer PREFIX WORD...: compgen -W would expand the words, and processes choose their names.
_asp_offer() {
	local word

	for word in "${@:2}"; do
		[[ $1$word != "$cur"* ]] || COMPREPLY+=("$1$word")
	done
}

# Offers the words for the last item of a list, but for those that it holds already.
_asp_offer_item() {
	local earlier=${cur%"${cur##*,}"} word

	for word; do
		[[ ,$earlier == *,"$word",* ]] || _asp_offer "$earlier" "$word"
	done
}

# Only names that are safe on a command line as they stand.
_asp_process_names() {
	grep -ahsxE '[[:alnum:]_][[:alnum:]_./+-]*' /proc/[0-9]*/comm
}

_asp_argument() {
	local name argument count choices found

	read -r name argument count choices <<< "$1"
	IFS=, read -ra found <<< "$choices"
	case $name:$argument in
	pid:*) found=(/proc/[0-9]*) && found=("${found[@]##*/}") ;;
	tid:*) found=(/proc/[0-9]*/task/*) && found=("${found[@]##*/}") ;;
	*:DISK) found=(/sys/block/*) && found=("${found[@]##*/}") ;;
	*:STATES | *:KINDS) count=many ;;
	comm:*) mapfile -t found < <(_asp_process_names) ;;
	cgroup:*) cur=${cur:-/sys/fs/cgroup/} && _filedir -d ;;
	*:DIR) _filedir -d ;;
	*:FILE | *:PATH) _filedir ;;
	esac
	if [[ $count == many ]]; then
		_asp_offer_item "${found[@]}"
	else
		_asp_offer "" "${found[@]}"
	fi
}

_asp() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword split command option i offered

	_init_completion -s || return
	command=${words[0]##*/} command=${command#asp-}
	if [[ ! ${_asp_options[$command]-} ]]; then
		command=triage
		if ((cword == 1)) && [[ $cur != -* && $split == false ]]; then
			_asp_offer "" "${!_asp_options[@]}"
			return
		fi
		[[ ! ${words[1]} || ! ${_asp_options[${words[1]}]-} ]] || command=${words[1]}
	fi
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- && ${_asp_options[$command]} == *' --' ]]; then
			_command_offset $((i + 1))
			return
		fi
	done
	# In -Pp, it is the last letter that takes an argument.
	option=$prev
	[[ $option != -[[:alpha:]]* ]] || option=-${option: -1}
	if [[ ${_asp_arguments[$command $option]-} ]]; then
		_asp_argument "${_asp_arguments[$command $option]}"
	elif [[ $cur != -* && ${_asp_arguments[$command]-} ]]; then
		_asp_argument "${_asp_arguments[$command]}"
	elif [[ $split == false ]]; then
		IFS=' ' read -ra offered <<< "${_asp_options[$command]}"
		_asp_offer "" "${offered[@]}"
	fi
}

