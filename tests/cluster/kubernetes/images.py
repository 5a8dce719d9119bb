"""The images of deploy/Containerfile, built on a Debian root of our own so that none is pulled."""

import os
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor

from harness import BUILD, ROOT
from one_node import HERE, REGISTRY, network, registry, run

REPOSITORY = f"{REGISTRY}/berth"
BUILD_SECONDS = 1800
# With this set they are built as a user's are: from source, and with every package of a sandbox.
FULL = bool(os.environ.get("BERTH_FULL_IMAGES"))


class Images:
    """Builds service:1, worker:1 and worker:2 of REPOSITORY into a registry's folder.

    A later run in the same `folder` builds only the layers that have changed.
    """

    def __init__(self, folder):
        self.folder = folder
        self.registry_folder = folder / "registry"
        # skopeo looks only there.
        registries = folder / ".config/containers/registries.conf"
        registries.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(HERE / "registries.conf", registries)
        (folder / "storage.conf").write_text(
            f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/store"\n'
            f'runroot = "{folder}/run"\n'
        )
        self.env = {
            "BUILDAH_ISOLATION": "chroot",
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
            "CONTAINERS_REGISTRIES_CONF": str(registries),
            "HOME": str(folder),
        }
        self.options = ["--pull-never", "--build-arg=BASE=localhost/base"]
        if not FULL:
            shutil.rmtree(folder / "staged", ignore_errors=True)
            run(ROOT / "deploy/stage.sh", BUILD, folder / "staged")
            self.options += [
                f"--build-context=staged={folder}/staged",
                "--build-arg=PACKAGES=python3-ipython python3-cloudpickle",
            ]
        if self.run("buildah", "inspect", f"{REGISTRY}/pause:1", check=False).returncode:
            self._build_base()
        with ThreadPoolExecutor() as threads:
            list(threads.map(self.build, ("worker", "service")))
        self._relabel(f"{REPOSITORY}/worker:1", f"{REPOSITORY}/worker:2")
        with network(), registry(self.registry_folder):
            for name in ("pause:1", "berth/worker:1", "berth/worker:2", "berth/service:1"):
                self.run("buildah", "push", f"{REGISTRY}/{name}")

    def run(self, *command, env=None, **options):
        """In a mount namespace of its own, which takes buildah's and mmdebstrap's mounts along."""
        env = (env or {}) | self.env
        return run("unshare", "--mount", *command, env=env, timeout=BUILD_SECONDS, **options)

    def _build_base(self):
        context = self.folder / "base"
        context.mkdir(exist_ok=True)
        # The host's own release, whose libraries the binary was linked with.
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        self.run(
            *("mmdebstrap", "--variant=apt", "--dpkgopt=force-unsafe-io"),
            *(f"--dpkgopt=path-exclude=/usr/share/{part}/*" for part in ("doc", "locale")),
            *(release, context / "base.tar"),
        )
        for target, name in (("base", "localhost/base"), ("pause", f"{REGISTRY}/pause:1")):
            self.run(
                *("buildah", "build", "--layers", f"--file={HERE}/Containerfile"),
                *(f"--target={target}", f"--tag={name}", context),
            )

    def _relabel(self, image, name):
        """Not a build with --label, for which the cache can give back the very same image."""
        self.run("buildah", "rm", "relabelled", check=False)
        self.run("buildah", "from", "--pull-never", "--name=relabelled", image)
        self.run("buildah", "config", "--label=revision=2", "relabelled")
        self.run("buildah", "commit", "--rm", "relabelled", name)

    def build(self, target):
        self.run(
            *("buildah", "build", "--layers", f"--file={ROOT}/deploy/Containerfile"),
            *(f"--target={target}", f"--tag={REPOSITORY}/{target}:1"),
            *(*self.options, ROOT),
        )

    def deploy(self, *args, **options):
        builds = (f"--build={option}" for option in self.options)
        return self.run(ROOT / "deploy/deploy.sh", *builds, *args, **options)

    def digests(self, target):
        """REPOSITORY/TARGET@DIGEST for each tag, from the registry's own files."""
        stored = self.registry_folder / f"docker/registry/v2/repositories/berth/{target}"
        return {
            tag.name: f"{REPOSITORY}/{target}@{(tag / 'current/link').read_text()}"
            for tag in (stored / "_manifests/tags").iterdir()
        }
