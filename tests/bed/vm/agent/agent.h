/* SPDX-License-Identifier: GPL-2.0 */
#ifndef AGENT_H
#define AGENT_H

/* Answer the host's requests on the virtio-serial port until it closes. */
void serve(void);

#endif
