"""Runs py-rattler, in a process of its own that can be killed. It imports nothing of Skillyard.

    conda_child.py LIBRARY DOWNLOADS JOB

JOB is a JSON object. Its `specs` are resolved within its `constraints`, and the lock is printed.
With a `draft`, the packages are also unpacked there, ready to be run from `prefix`.
"""

import asyncio
import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any


async def main(library: str, downloads: str, job: dict[str, Any]) -> None:
    sys.path.append(library)
    rattler = importlib.import_module("rattler")
    config = rattler.Config.load_from_default_locations("pixi")
    # Copied: through a hard link, a change to one environment would reach all the others.
    config = config.merge(rattler.Config.from_toml("allow-hard-links = false"))
    client = rattler.Client.from_config(config)
    channel = rattler.Channel(os.environ.get("SKILLYARD_CONDA_FORGE", "conda-forge"))
    records = await rattler.solve(
        [channel],
        job["specs"],
        constraints=job.get("constraints"),
        gateway=rattler.Gateway.from_config(config, Path(downloads, "index"), client),
        virtual_packages=rattler.VirtualPackage.detect(),
        channel_relations="disabled",  # or the channel could bring in others
    )
    if "draft" in job:
        await rattler.install(
            records,
            job["draft"],
            alternative_target_prefix=job["prefix"],
            cache_dir=Path(downloads, "packages"),
            execute_link_scripts=False,
            show_progress=False,
            client=client,
            config=config,
        )
    for record in sorted(records, key=lambda each: each.name.normalized):
        print(record.name.normalized, record.version, record.build)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3])))
    except Exception as error:
        print(error, file=sys.stderr)
        status = 1
    sys.stdout.flush()
    os._exit(status)  # rattler's threads can crash an interpreter that is shutting down
