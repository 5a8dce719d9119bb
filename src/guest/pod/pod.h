/* The guest as PID 1 of a Kubernetes pod: what it needs of the pod and of the image.
 *
 * The image. `scripts/pod-files.sh BUILD_DIR ROOT` puts beneath ROOT all that comes from the build:
 * /opt/berth (the guest, its seccomp filter and the kernels), a few files in /etc, and the mount
 * points. Copy ROOT over a root that has the packages of a jail's /usr, and a user named `user`
 * with POD_USER_ID as its user and group id and /home/user as its home.
 *
 * The container is the pod's only one, and its command is
 *
 *     POD_PROGRAM pod --verifier=HEX --memory-bytes=N --millicpus=N --disk-bytes=N --preload=LIST
 *
 * The verifier is that of wire/door.h, and no secret. The numbers repeat the pod's limits, for
 * notices to name. The guest reads no variable, and passes none on.
 *
 * The pod:
 *   - runAsUser and runAsGroup POD_USER_ID, no capabilities, allowPrivilegeEscalation false and
 *     readOnlyRootFilesystem true. It shares no namespace with the node, and has no
 *     shareProcessNamespace. It needs no fsGroup.
 *   - One emptyDir, with medium Memory and the disk's size as its sizeLimit, mounted at each of
 *     POD_MOUNTS with a subPath of its own. They then share one size, as a jail's folders do.
 *     A reset empties every mount that the user can write to, so mount nothing there to keep.
 *   - restartPolicy Never, and terminationGracePeriodSeconds 0: the guest ignores SIGTERM, which
 *     the workload could send it too.
 *
 * The guest listens on POD_PORT, on every address, once it has proved the pod clean and Python is
 * warm; so a TCP probe tells when it is ready. If it cannot start, it says why on stderr and in
 * /dev/termination-log, and exits with 1. */
#pragma once

#define POD_PROGRAM "/opt/berth/guest"
#define POD_USER_ID 1000
#define POD_PORT 49900

/* The guest makes /home/user itself, so that the user owns it. */
#define POD_MOUNTS "/home", "/tmp", "/var/tmp", "/var/lib/berth"
