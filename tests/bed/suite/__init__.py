# SPDX-License-Identifier: GPL-2.0
"""`make test` and `make test-all`. See Documentation/testing.md."""
