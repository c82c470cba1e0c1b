# hack/package defines package_version, package_summary, package_description and staged_root.
Name: dockline
Version: %{package_version}
Release: 1
Summary: %{package_summary}
License: Unspecified; THIRD-PARTY.txt lists the licenses of the bundled components
Requires: coreutils >= 8.30
Requires: util-linux

# The Java runtime's own libraries are private: the package neither provides nor requires them.
AutoProv: no
%global __requires_exclude ^lib(java|jvm|jli|net|nio|verify|zip)[.]so
# Stripping a library or repacking a jar would invalidate the AOT cache, as would a new modification time.
%global __os_install_post %{nil}
%global clamp_mtime_to_source_date_epoch 0
%global _build_id_links none
%global debug_package %{nil}

%description
%{package_description}

%install
cp -al "%{staged_root}/." "%{buildroot}"

%files
%config(noreplace) /etc/default/dockline
/usr/bin/dockline
/usr/lib/dockline
/usr/lib/systemd/system/dockline.service
/usr/lib/systemd/system/dockline.socket
/usr/share/dockline
%doc /usr/share/doc/dockline

# A scriptlet's argument is the number of installed versions once the transaction has finished.
%post
# Only the socket is enabled, so nothing runs until a client connects. An upgrade preserves an operator's "disable".
if [ "$1" = 1 ] && command -v systemctl >/dev/null; then
  systemctl --quiet --no-reload enable dockline.socket || true
fi

%posttrans
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  if systemctl --quiet is-enabled dockline.socket; then
    systemctl start dockline.socket || true
  fi
  # The socket stays open, so new connections wait for the new server. Docker keeps the pods running.
  systemctl try-restart dockline.service || true
fi
echo "dockline: run 'dockline setup' to register its OCI runtime with Docker, then 'dockline doctor' to check the node"

%preun
if [ "$1" = 0 ] && command -v systemctl >/dev/null; then
  systemctl --quiet --no-reload disable dockline.socket dockline.service || true
  if [ -d /run/systemd/system ]; then
    systemctl stop dockline.socket dockline.service || true
  fi
fi

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
fi
