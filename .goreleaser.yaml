# Run by `make release`, which sets VERSION and SOURCE_DATE_EPOCH. Nothing is published.
version: 2
project_name: rdcd

snapshot:
  version_template: "{{ .Env.VERSION }}"

before:
  hooks: [deploy/package/generate]

builds:
  - main: ./cmd/rdcd
    env: [CGO_ENABLED=0]
    goos: [linux]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release={{ .Version }}"]
    mod_timestamp: "{{ .Env.SOURCE_DATE_EPOCH }}"

archives:
  - formats: [tar.gz]
    wrap_in_directory: true
    files:
      - README.md
      - docs
      - { src: bin/package/rdcd.yaml, strip_parent: true }
      - { src: bin/package/man/*, dst: man }
      - { src: bin/package/completions/*, dst: completions }
      - { src: deploy/systemd, dst: systemd }
      - { src: deploy/slurm, dst: slurm }

nfpms:
  - formats: [deb, rpm]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The rdcd project
    section: admin
    description: |-
      GPU telemetry daemon
      Serves a node's AMD, NVIDIA and Intel GPUs to Prometheus and over gRPC.
    contents:
      - { src: bin/package/rdcd.yaml, dst: /etc/rdcd/rdcd.yaml, type: "config|noreplace" }
      - { src: deploy/systemd/rdcd.service, dst: /usr/lib/systemd/system/rdcd.service }
      - { src: deploy/systemd/rdcd.sysusers, dst: /usr/lib/sysusers.d/rdcd.conf }
      - { src: deploy/slurm/*, dst: /usr/share/rdcd/slurm/ }
      - { src: deploy/systemd/tiers/*, dst: /usr/share/rdcd/tiers/ }
      - { src: bin/package/man/*, dst: /usr/share/man/man1/ }
      - { src: docs, dst: /usr/share/doc/rdcd, type: tree }
      - { src: bin/package/completions/rdcd.bash, dst: /usr/share/bash-completion/completions/rdcd }
      - { src: bin/package/completions/rdcd.fish, dst: /usr/share/fish/vendor_completions.d/rdcd.fish }
      - { src: bin/package/completions/rdcd.zsh, dst: /usr/share/zsh/vendor-completions/_rdcd, packager: deb }
      - { src: bin/package/completions/rdcd.zsh, dst: /usr/share/zsh/site-functions/_rdcd, packager: rpm }
      # rpm removes only the folders that a package lists.
      - { dst: /etc/rdcd, type: dir, packager: rpm }
      - { dst: /usr/share/rdcd, type: dir, packager: rpm }
      - { dst: /usr/share/rdcd/tiers, type: dir, packager: rpm }
    scripts:
      postinstall: deploy/package/postinstall
      preremove: deploy/package/preremove
      postremove: deploy/package/postremove
    overrides:
      deb:
        dependencies: [libc6, passwd]
      rpm:
        dependencies: [glibc, /usr/sbin/useradd]

checksum:
  name_template: SHA256SUMS

release:
  disable: true
