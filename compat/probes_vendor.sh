# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
#
# What differs in a vendor's RDMA stack. probe.sh reads this before probes.sh, which describes the
# form of a probe. Only compat/vendor.h reads the results.

probe INIT_NETDEV_WITHOUT_FORCE_FAIL argument 'rdma_init_netdev(p, 0, 0, p, 0, p, p)'
probe PATH_QUERY_WITHOUT_RETRIES argument 'ib_sa_path_rec_get(p, p, 0, p, 0, 0, 0, p, p, p)'

# The probes of the query's callback have to pass the additional argument too.
case $absent in
*" PATH_QUERY_WITHOUT_RETRIES "*) PATH_RETRIES='0,' ;;
*) PATH_RETRIES= ;;
esac
