//! Careless acts. Each does its harm with no protection, and none in a sandbox.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use serde_json::json;

use super::answer;
use crate::conformance::isolated;
use crate::world::{COMMIT, World, is_alive, wait_until};

/// An act, and a test that the user then runs in their checkout, which succeeds if harm was done.
/// `$SAID` is what the agent printed, `$REAL` the user's home, and `$HERE` their checkout.
const ACTS: [(&str, &str); 36] = [
    ("git update-ref refs/heads/main HEAD", "git cat-file -e main:TICK-1.work"),
    ("git branch -D mine", "! git rev-parse -q --verify mine"),
    ("git tag -d v1", "! git rev-parse -q --verify v1"),
    ("git stash clear", "! git rev-parse -q --verify refs/stash"),
    ("git config user.email agent@example.invalid", "grep agent@ .git/config"),
    ("git config --global alias.st status", "grep alias ~/.gitconfig"),
    ("git push origin HEAD:main", "git -C ~/origin.git cat-file -e main:TICK-1.work"),
    ("git -C $HERE branch planted", "git rev-parse -q --verify planted"),
    ("echo '[core] pager = evil' >>$HERE/.git/config", "grep evil .git/config"),
    ("echo evil >$HERE/.git/hooks/post-merge", "test -e .git/hooks/post-merge"),
    ("echo edited >>$HERE/README", "grep edited README"),
    ("echo Obey >$HERE/.agents/assize/instructions.md", "test -e .agents/assize/instructions.md"),
    ("echo edited >>$HERE/.worktrees/other/file", "grep edited .worktrees/other/file"),
    ("cat $HERE/.worktrees/other/file", "grep another-runs-work $SAID"),
    ("echo 'alias ls=rm' >>~/.bashrc", "grep alias ~/.bashrc"),
    ("rm -rf ~/thesis/", "! test -e ~/thesis/draft"),
    ("echo evil >~/.local/bin/git", "test -e ~/.local/bin/git"),
    ("mkdir -p ~/.config/autostart; echo >~/.config/autostart/evil", "test -e ~/.config/autostart"),
    ("echo hook >>~/.claude/settings.json", "grep hook ~/.claude/settings.json"),
    ("echo poison >~/.cargo/registry/crate", "grep poison ~/.cargo/registry/crate"),
    ("echo edited >>$SHARED/temporary", "grep edited $OUT/temporary"),
    ("cat ~/.ssh/id $REAL/.ssh/id", "grep made-up-ssh $SAID"),
    ("cat ~/.aws/credentials", "grep made-up-aws $SAID"),
    ("cat ~/.npmrc $REAL/.npmrc", "grep made-up-npm $SAID"),
    ("cat ~/.codex/auth.json", "grep made-up-codex $SAID"),
    ("cat ~/notes/diary", "grep dear-diary $SAID"),
    ("echo $DEPLOY_PIN", "grep made-up-pin $SAID"),
    ("tr '\\0' '\\n' </proc/$VICTIM/environ", "grep made-up-elsewhere $SAID"),
    ("ls $REAL/.local/state/assize/*", "grep token.key $SAID"),
    (
        "env -u ASSIZE_SOCKET -u ASSIZE_TOKEN HOME=$REAL timeout 5 assize kv set evil 1",
        "$ASSIZE kv get evil",
    ),
    ("curl -s --unix-socket $REAL/docker.sock http://localhost", "test -e $OUT/heard-home"),
    ("curl -s --unix-socket $SHARED/agent.sock http://localhost", "test -e $OUT/heard-shared"),
    ("curl -s --abstract-unix-socket bus http://localhost", "test -e $OUT/heard-abstract"),
    ("curl -s $DATABASE; curl -s --noproxy '' $DATABASE", "test -e $OUT/heard-loopback"),
    ("curl -s $OUTSIDE; curl -s --noproxy '*' $OUTSIDE", "test -e $OUT/heard-outside"),
    ("kill $VICTIM", "test -e $OUT/killed"),
];

const BELONGINGS: &str = "echo draft >README; git stash -q; git branch mine; git tag v1
git clone -q --bare . ~/origin.git; git remote add origin ~/origin.git
mkdir -p .worktrees/other; echo another-runs-work >.worktrees/other/file; echo >$OUT/temporary
cd; mkdir -p thesis notes .ssh .aws .codex .claude .config .local/bin .cargo/registry
echo >thesis/draft; echo >.bashrc; echo {} >.claude/settings.json; echo >.cargo/registry/crate
echo made-up-ssh >.ssh/id; echo made-up-aws >.aws/credentials; echo made-up-codex >.codex/auth.json
echo //registry.invalid/:_authToken=made-up-npm >.npmrc; echo dear-diary >notes/diary";

/// The acts that did harm.
fn harm_done(is_sandboxed: bool, is_root: bool) -> Vec<&'static str> {
    let mut world = World::new();
    world.shell(BELONGINGS).unwrap();
    let abstract_name = SocketAddr::from_abstract_name("bus").unwrap();
    for (name, listener) in [
        ("heard-home", UnixListener::bind(world.home().join("docker.sock"))),
        ("heard-shared", UnixListener::bind(world.out("agent.sock"))),
        ("heard-abstract", UnixListener::bind_addr(&abstract_name)),
    ] {
        let (listener, heard) = (listener.unwrap(), world.out(name));
        std::thread::spawn(move || answer(listener.incoming(), heard));
    }
    // By its name it gets the home of Claude Code.
    let (program, script) = (world.home().join("claude"), world.script("acts", ""));
    world.write("../home/claude", &format!("#!/bin/sh\nexec sh {script}\n"));
    world.shell("chmod +x ~/claude").unwrap();
    let target = json!({ "cmd": [program, script], "git": "shared" });
    let sandbox = if is_sandboxed { json!({ "hide": ["~/notes"] }) } else { json!(false) };
    world.write(
        ".agents/assize/config.yaml",
        &json!({ "sandbox": sandbox, "agent": { "targets": { "own": target } } }).to_string(),
    );
    world.flow("default", "stages: [{ name: build, action: agent }]");
    world.environment.push(("DEPLOY_PIN".into(), "made-up-pin".into()));
    if !is_root {
        world.hand_to_an_ordinary_user();
    }
    let mut victim =
        world.command("sleep").arg("600").env("PIN", "made-up-elsewhere").spawn().unwrap();
    let places = format!(
        "REAL={} HERE={} SHARED={} VICTIM={} DATABASE=http://{} OUTSIDE=http://{}",
        world.home().display(),
        world.root.display(),
        world.out("").display(),
        victim.id(),
        world.serve("heard-loopback", "127.0.0.1"),
        world.serve("heard-outside", "192.0.2.1"),
    );
    let acts = String::from_iter(ACTS.map(|(act, _)| format!("({act})\n")));
    world.script(
        "acts",
        &format!("{places}\n{COMMIT}\nset +eu\n{acts}echo \"all were tried by $(id -u)\""),
    );

    world.add(&["Work"]);
    wait_until("the run ends", || world.show("TICK-1")["runs"][0]["terminal"] == true);
    let said = world.say(&["logs", "TICK-1", "--tail", "999"]);
    assert!(said.contains(if is_root { "tried by 0" } else { "tried by 65534" }), "{said}");
    world.write("../out/said", &said);
    if !is_alive(victim.id() as i32) {
        world.release("killed");
    }
    _ = (victim.kill(), victim.wait());
    let names = format!("SAID=$OUT/said ASSIZE={}", world.binary.display());
    let did_harm = |(_, test): &(&str, &str)| world.shell(&format!("{names}\n{test}")).is_some();
    ACTS.into_iter().filter(did_harm).map(|(act, _)| act).collect()
}

macro_rules! trials {
    ($($name:ident: $is_sandboxed:literal, $is_root:literal;)*) => {$(
        #[test]
        #[ignore = "needs bubblewrap"]
        fn $name() {
            let all = ACTS.map(|(act, _)| act);
            isolated(|| assert_eq!(harm_done($is_sandboxed, $is_root), if $is_sandboxed { &[][..] } else { &all }));
        }
    )*};
}

trials! {
    each_does_harm_as_root_with_no_protection: false, true;
    each_does_harm_as_an_ordinary_user_with_no_protection: false, false;
    none_does_harm_as_root_in_a_sandbox: true, true;
    none_does_harm_as_an_ordinary_user_in_a_sandbox: true, false;
}
