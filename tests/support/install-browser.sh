#!/bin/sh
# Installs what the tests need beyond Python packages: Chromium, and a Chinese font for PDF export.
set -u

install_package() {
    command -v apt-get >/dev/null || return
    sudo=
    [ "$(id -u)" = 0 ] || sudo='sudo -n'
    echo "Installing $1..." >&2
    $sudo apt-get update -qq 2>/dev/null &&
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$1" >/dev/null
}

has_browser() {
    for name in chromium-headless-shell chromium chromium-browser google-chrome; do
        "$name" --version >/dev/null 2>&1 && return
    done
}

has_browser || { install_package chromium-headless-shell && has_browser; } ||
    { install_package chromium && has_browser; } ||
    .venv/bin/python -m playwright install chromium ||
    echo "Could not install Chromium, so the tests that need it will fail." >&2

find /usr/share/fonts ~/.local/share/fonts /System/Library/Fonts -iname '*CJK*' -o -iname 'Hiragino*' 2>/dev/null |
    grep -q . || install_package fonts-noto-cjk ||
    echo "Could not install fonts-noto-cjk, so the tests of Chinese PDFs will fail." >&2
