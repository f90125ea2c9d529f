// SPDX-License-Identifier: MIT
/*
 * NVIDIA's Xid errors: the code, whose work it ends, what it means, and what its text
 * must have for that. Without that text, or with another code, it ends nobody's work.
 */
{ 8, XID_ENDS_PROCESS, "the GPU stopped processing", "" },
{ 13, XID_ENDS_PROCESS, "a kernel raised an exception", "" },
{ 31, XID_ENDS_PROCESS, "a kernel used a bad address", "" },
{ 43, XID_ENDS_PROCESS, "the GPU stopped this process's work", "" },
{ 48, XID_ENDS_DEVICE, "an uncorrectable memory error", "" },
{ 62, XID_ENDS_DEVICE, "its microcontroller halted", "" },
{ 74, XID_SURVIVABLE, "an NVLink error", "" },
{ 79, XID_ENDS_DEVICE, "it has fallen off the bus", "" },
{ 94, XID_ENDS_PROCESS, "a contained memory error", "" },
{ 95, XID_ENDS_DEVICE, "an uncontained memory error", "" },
{ 109, XID_ENDS_PROCESS, "a context switch timed out", "" },
{ 119, XID_ENDS_DEVICE, "its firmware does not answer", "" },
{ 120, XID_ENDS_DEVICE, "an error in its firmware", "" },
{ 140, XID_ENDS_DEVICE, "an unrecovered memory error", "" },
{ 144, XID_ENDS_DEVICE, "a fatal error in NVLink's SAW unit", XID_FATAL_MARK },
{ 145, XID_ENDS_DEVICE, "a fatal error in NVLink's RLW unit", XID_FATAL_MARK },
{ 146, XID_ENDS_DEVICE, "a fatal error in NVLink's TLW unit", XID_FATAL_MARK },
{ 147, XID_ENDS_DEVICE, "a fatal error in NVLink's TREX unit", XID_FATAL_MARK },
{ 148, XID_ENDS_DEVICE, "a fatal error in NVLink's NVLPW_CTRL unit", XID_FATAL_MARK },
{ 149, XID_ENDS_DEVICE, "a fatal error in NVLink's NETIR unit", XID_FATAL_MARK },
{ 150, XID_ENDS_DEVICE, "a fatal error in NVLink's MSE unit", XID_FATAL_MARK },
/* Of its other recovery actions, "None" is none, and those that drain let the work go on. */
{ 154, XID_ENDS_DEVICE, "the driver says that it needs a reset", "Reset Required" },
{ 154, XID_ENDS_DEVICE, "the driver says that its host needs a reboot", "Reboot" },
