# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Bash completion for ipoibctl(8). It needs nothing of the bash-completion package.

# The links of type InfiniBand, which include bonds.
_ipoibctl_interfaces() {
	local file type

	for file in /sys/class/net/*/type; do
		read -r type 2>/dev/null <"$file" || continue
		[[ $type == 32 ]] || continue
		file=${file%/type}
		printf '%s\n' "${file##*/}"
	done
}

# _ipoibctl_peers PROGRAM [INTERFACE]: each peer's IP address and GUID.
_ipoibctl_peers() {
	local ip guid

	"$1" peers --ip -- "${@:2}" 2>/dev/null | while read -r _ ip guid _; do
		[[ $guid == 0x* ]] || continue
		[[ $ip == - ]] || printf '%s\n' "$ip"
		printf '%s\n' "$guid"
	done
}

_ipoibctl_options() {
	[[ $1 == metrics ]] || printf '%s\n' --json
	printf '%s\n' --help --version
	case $1 in
	"" | peers) printf '%s\n' --ip --resolve --connections --address --state ;;
	monitor) printf '%s\n' --resolve --address ;;
	metrics | reset) printf '%s\n' --resolve ;;
	check) printf '%s\n' --only --skip ;;
	top) printf '%s\n' --resolve --every --count --lines ;;
	ping) printf '%s\n' --wait --port ;;
	esac
}

# _ipoibctl_choices PROGRAM WORD...: the whole words that the last one could become.
_ipoibctl_choices() {
	local program=$1 current=${!#} option='' arguments=() names=() word prefix='' list

	for word in "${@:2:$#-2}"; do
		if [[ $option ]]; then
			option=
		elif [[ $word =~ ^(-[jir]*[asoxeclwp]|--(address|state|only|skip|every|count|lines|wait|port))$ ]]; then
			option=$word
		elif [[ $word != -* ]]; then
			arguments+=("$word")
		fi
	done
	if [[ $current == --*=* ]]; then
		option=${current%%=*} prefix=$option=
	fi

	case $option in
	--address | -*a)
		_ipoibctl_peers "$program" "${arguments[@]:1:1}" | while read -r word; do
			printf '%s\n' "$prefix$word"
		done
		return
		;;
	--only | --skip | -[ox] | -[jir]*[ox])
		names=(driver carrier connected-mode ring-empty drops neighbour-table unreachable no-path
			peers-on-ud slow-peer limited-members mode multicast next-boot)
		;;
	--state | -s | -[jir]*s) names=(no-path datagram connecting connected backing-off) ;;
	esac
	if [[ $option ]]; then
		list=${current#"$prefix"}
		for word in "${names[@]}"; do
			printf '%s\n' "$prefix${list%"${list##*,}"}$word"
		done
		return
	fi

	if [[ $current == -* ]]; then
		_ipoibctl_options "${arguments[0]-}"
		return
	fi
	case ${#arguments[@]}:${arguments[0]-} in
	0:) printf '%s\n' status peers groups check top ping metrics monitor reset ;;
	1:ping | 1:reset) _ipoibctl_interfaces; _ipoibctl_peers "$program" ;;
	2:ping | 2:reset) _ipoibctl_peers "$program" "${arguments[1]}" ;;
	1:*) _ipoibctl_interfaces ;;
	esac
}

# Bash also splits words at ":" and "=", and replaces only the last piece, which it passes as $2.
_ipoibctl() {
	local line=${COMP_LINE:0:COMP_POINT} words current choice

	read -ra words <<<"$line"
	[[ $line != *[[:space:]] ]] || words+=("")
	current=${words[-1]}

	COMPREPLY=()
	while IFS= read -r choice; do
		[[ $choice == "$current"* ]] || continue
		choice=${choice:${#current}-${#2}}
		# An interface's name can hold almost anything.
		[[ $choice != *[^[:alnum:]_.,:=-]* ]] || printf -v choice %q "$choice"
		COMPREPLY+=("$choice")
	done < <(_ipoibctl_choices "${words[@]}")
}

complete -F _ipoibctl ipoibctl
