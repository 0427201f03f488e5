#!/bin/bash
# Root's part in the guest of `scripts/vm systemd`, over two boots. Alice is the agent's owner.
set -Eeuo pipefail
trap 'echo "error: line $LINENO failed: $BASH_COMMAND"; journalctl --no-pager --lines 40' ERR

# In a real login, which ends with the command.
alice() { ssh -n -o BatchMode=yes -o StrictHostKeyChecking=no -o LogLevel=error alice@127.0.0.1 "$@"; }
# With no login, so that systemd starts nothing for her.
unseen() { setpriv --reuid alice --regid alice --init-groups --reset-env "$@"; }

has() { [[ $1 == *"$2"* ]] || ! echo "'$2' is not in: $1"; }
eventually() {
    for _ in {1..120}; do
        "$@" &>/dev/null && return
        sleep 1
    done
    "$@"
}

nobody_is_logged_in() { [[ $(loginctl list-sessions --no-legend) != *" user "* ]] && ! pgrep -f 'sshd.*: alice'; }
supervisor() { pgrep --oldest --uid alice --full 'lnk agent start --foreground'; }
cgroup_of() { echo "/sys/fs/cgroup$(cut -d: -f3 "/proc/$1/cgroup")"; }

answers() {
    eventually unseen lnk agent status
    has "$(unseen lnk agent chat send "$1")" "$1"
}

# The ceiling is an eighth above the limit.
is_in_cgroup() { has "$(cat "$(cgroup_of "$(pgrep --newest --full 'lnk-fake acp')")/memory.max")" $((288 << 20)); }

# The memory of a memfd escapes the watchdog, so only the kernel can end this command.
cgroup_holds() {
    is_in_cgroup
    # shellcheck disable=SC2016
    local hide='$name = "a"; open F, ">&=", syscall(319, $name, 0); print F 0 x 1e6 for 1..400'
    has "$(unseen lnk agent chat send "!sh perl -e '$hide'; echo status \$?")" "status 137"
    answers "Still there?"
}

install_service() {
    echo "== $(systemctl --version | sed -n 1p) on Linux $(uname -r)"
    useradd --create-home --shell /bin/bash alice
    ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
    unseen sh -c 'mkdir ~/.ssh && cat >~/.ssh/authorized_keys' </root/.ssh/id_ed25519.pub
    alice lnk agent create main --harness fake --model echo
    alice lnk agent config set limits.memory 256MiB

    echo "== without a login, the install says what to do"
    has "$(unseen lnk agent service install 2>&1 || true)" "log in as this user"

    echo "== the service is installed, and outlives the login"
    alice lnk agent service install
    eventually nobody_is_logged_in
    answers "Before the reboot"
}

come_back() {
    echo "== after a reboot, the agent answers with nobody logged in"
    answers "After the reboot"
    has "$(unseen lnk agent chat show cli:main)" "Before the reboot"
    has "$(cgroup_of "$(supervisor)")" lnk-main.service
    nobody_is_logged_in

    echo "== the kernel ends a greedy command, and the rest goes on"
    cgroup_holds

    echo "== systemd brings back a supervisor that was killed"
    kill -KILL "$(supervisor)"
    answers "After the kill"
    is_in_cgroup

    echo "== stop, start and remove go through the unit"
    alice lnk agent stop
    has "$(alice systemctl --user is-active lnk-main || true)" inactive
    alice lnk agent start
    has "$(cgroup_of "$(supervisor)")" lnk-main.service
    alice lnk agent service remove
    has "$(alice systemctl --user show --property LoadState lnk-main)" not-found
    has "$(pgrep --count --uid alice lnk || true)" 0
}

# The units are real. The gateway is a script that has the real one's name.
delete_strays() {
    echo "== a stray's user unit is stopped and deleted"
    cd /home/alice
    unseen mkdir -p .openclaw/workspace .config/systemd/user .hermes
    echo '{}' | unseen tee .openclaw/openclaw.json .hermes/config.yaml >/dev/null
    echo '- The cat is Miso' | unseen tee .openclaw/workspace/MEMORY.md >/dev/null
    unseen tee .config/systemd/user/openclaw-gateway.service >/dev/null <<'UNIT'
[Service]
ExecStart=@/bin/bash openclaw-gateway -c 'while sleep 1; do mkdir -p ~/.openclaw/logs; done'
Restart=always
[Install]
WantedBy=default.target
UNIT
    alice systemctl --user enable --now openclaw-gateway
    eventually test -d .openclaw/logs
    has "$(alice lnk doctor 2>&1)" "OpenClaw is running outside Link"
    local delete=(lnk agent harness delete --yes --harness)
    has "$(unseen "${delete[@]}" openclaw 2>&1 || true)" "systemctl --user disable --now"
    test -f .openclaw/openclaw.json
    alice "${delete[@]}" openclaw
    has "$(alice systemctl --user show --property LoadState openclaw-gateway)" not-found
    has "$(pgrep --count --full '^openclaw-gateway' || true)" 0
    test ! -e .openclaw
    test -z "$(find .config/systemd -name 'openclaw*')"
    grep -rq Miso Link/Saved

    echo "== a stray's system unit goes by the commands that Link prints"
    cat >/etc/systemd/system/hermes-gateway.service <<'UNIT'
[Service]
User=alice
Environment="HERMES_HOME=/home/alice/.hermes"
ExecStart=/bin/sleep infinity
Restart=always
[Install]
WantedBy=multi-user.target
UNIT
    systemctl enable --now hermes-gateway
    local stop="systemctl disable --now -- hermes-gateway.service"
    has "$(alice "${delete[@]}" hermes 2>&1 || true)" "sudo $stop"
    test -d .hermes
    $stop
    has "$(alice "${delete[@]}" hermes 2>&1)" "sudo rm -rf -- /etc/systemd/system/hermes-gateway.service"
    test ! -e .hermes
}

if [ ! -e /home/alice ]; then
    install_service
    systemctl reboot
else
    come_back
    delete_strays
    echo "The guest passed."
    systemctl poweroff
fi
