name: Bug report
description: A wrong or missing value, a crash, or anything else that rdcd should not do
body:
  - type: textarea
    id: problem
    attributes:
      label: What happened, and what did you expect?
      description: For a wrong value, name the field or metric, and say what amd-smi or nvidia-smi showed at the same time.
    validations:
      required: true
  - type: textarea
    id: bundle
    attributes:
      label: Bundle
      description: |
        Run this on the node, as the daemon's user and with its `--config` if it has one, and drop the file here:

        ```sh
        rdcd doctor --bundle node.tar.gz
        ```

        The project has no AMD or Intel GPU, so a bundle is how we reproduce your node. It holds the driver's files and
        doctor's report, with serial numbers, unique ids, and host and user names replaced (docs/guide/troubleshooting.md).
        If you cannot attach one, say so and paste the output of `rdcd doctor`.
    validations:
      required: true
  - type: textarea
    id: setup
    attributes:
      label: How does rdcd run?
      description: Its flags or config file, and whether under systemd, in a container or on Kubernetes.
  - type: textarea
    id: log
    attributes:
      label: The daemon's log
      description: Nothing is removed from the log, so check it for names that you would rather not publish.
      render: text
  - type: checkboxes
    id: reuse
    attributes:
      label: Tests
      options:
        - label: The project may keep this bundle and publish it as test data.
