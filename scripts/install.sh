#!/bin/sh
# Downloads a release of Link, checks its signature, and installs it without root. See docs/releases.md.
# The braces make the shell read the whole script first, so that one that was cut off does nothing.
{
    set -eu
    # scripts/release fills in the defaults of these three.
    url=${LNK_RELEASE_URL:-}
    key=${LNK_RELEASE_KEY:-}
    version=${LNK_VERSION:-}
    bin=${LNK_INSTALL_DIR:-$HOME/.local/bin}

    fail() { printf 'error: %s\n' "$1" >&2 && exit 1; }
    has() { command -v "$1" >/dev/null; }

    # download NAME FILE
    download() {
        if has curl; then
            curl -fsSL --speed-time 60 -o "$2" -- "${url%/}/$1"
        else
            wget -q -T 60 -O "$2" -- "${url%/}/$1"
        fi || fail "cannot download $1; nothing was installed"
    }

    decode() { openssl base64 -d -A; }
    ed25519() { openssl pkeyutl -verify -rawin -pubin -keyform DER -inkey key -in "$1" -sigfile "$2" >/dev/null; }

    # is_signed COMMENT. The comment tells this release from anything else that the key has signed.
    is_signed() {
        if has minisign; then
            [ "$(minisign -VQ -P "$key" -m archive)" = "$1" ]
            return
        fi
        # Minisign signs the file's hash, and then that signature with the comment.
        { echo MCowBQYDK2VwAyEA | decode && echo "$key" | decode | tail -c 32; } >key # DER's header, and the key
        openssl dgst -blake2b512 -binary archive >digest
        sed -n 2p archive.minisig | decode | tail -c 64 >digest.sig
        { cat digest.sig && printf %s "$1"; } >comment
        sed -n 4p archive.minisig | decode >comment.sig
        ed25519 digest digest.sig && ed25519 comment comment.sig
    }

    [ -n "$url" ] || fail "set LNK_RELEASE_URL to the address of the folder that holds the release"
    [ -n "$key" ] || fail "set LNK_RELEASE_KEY to the minisign public key of the release"
    [ -n "$version" ] || fail "set LNK_VERSION to the version to install"
    has curl || has wget || fail "curl or wget is needed to download the release"
    has minisign || openssl pkeyutl -help 2>&1 | grep -q rawin ||
        fail "minisign or OpenSSL 3 is needed to check the release's signature"
    platform=$(uname -sm | sed 's/^Linux /linux-/; s/^Darwin /macos-/; s/arm64$/aarch64/')
    name=lnk-$version-$platform

    # Beside the executables, so that a rename replaces each at once. A killed run leaves its folder.
    case $bin in /*) ;; *) bin=$PWD/$bin ;; esac
    rm -rf "$bin"/.lnk-install.*
    work=$(mkdir -p "$bin" && mktemp -d "$bin/.lnk-install.XXXXXX") ||
        fail "cannot write to $bin; set LNK_INSTALL_DIR to another folder"
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' HUP INT TERM
    cd "$work"

    download "$name.tar.gz.minisig" archive.minisig
    download "$name.tar.gz" archive
    is_signed "lnk $version $platform" || fail "$name.tar.gz does not match its signature; nothing was installed"
    tar -xzof archive
    "./$name/lnk" --version >/dev/null || fail "lnk does not run in $bin; nothing was installed"
    mv -f "./$name"/lnk-* "./$name/lnk" "$bin"

    printf 'Installed lnk %s in %s.\n' "$version" "$bin"
    case :$PATH: in *:"$bin":*) ;; *) echo "Add that folder to your PATH." ;; esac
}
