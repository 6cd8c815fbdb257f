//! Small projects, from `init` to a merge with no edit to their config. Their dependencies come from a
//! registry of the test's own.

use std::path::Path;
use std::process::{Child, Stdio};

use crate::conformance::isolated;
use crate::world::{World, assert_has, items, text, wait_until};

const TOOLS: &str =
    "bwrap cp env mkdir cat chmod tar gzip sha256sum cut find grep rm cc as ld node npm";

/// Runs the project's own tests, as a builder and as a reviewer.
const AGENT: &str = r#"set -e; read -r role; . ./check.sh >&2
case $role in
*reviewing*) assize verdict pass --reason 'The tests pass' >&2 ;;
*) echo >work; git add work; git commit -qm Work ;;
esac
echo '{"type":"result","is_error":false,"result":"Done"}'"#;

struct Registry(Child);

impl Drop for Registry {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

/// `make` writes the project and `$OUT/site`, and `fetch` is what its user has once run themselves.
fn goes_from_init_to_a_merge(make: &str, fetch: &str, cached: &str) {
    let mut world = World::new().hide_the_machines_programs();
    world.lend(&Vec::from_iter(TOOLS.split(' ')));
    std::os::unix::fs::symlink("/usr/bin/python3", world.bin("python3")).unwrap();
    world.install("claude", AGENT);
    let rust = Path::new(env!("CARGO")).with_file_name("");
    world
        .environment
        .push(("PATH".into(), format!("{}:{}", world.bin("").display(), rust.display())));
    world.shell(&format!("mkdir $OUT/site\n{make}")).unwrap();
    let mut server = world.command("/usr/bin/python3");
    server.args(["-m", "http.server", "-b", "127.0.0.1", "4873"]).current_dir(world.out("site"));
    let _registry = Registry(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_until("the registry listens", || std::net::TcpStream::connect("127.0.0.1:4873").is_ok());
    world.shell(fetch).unwrap();
    world.commit("The project");
    let users = || {
        world.shell("cd; find . -path ./.local/state -prune -o -type f -path './.[cn][ap][rm]*' -newer .gitconfig -printf '%p %s\n'")
    };

    let chosen = world.ok(&["init"])["chosen"].take();
    assert!(chosen["sandbox"].is_array(), "{chosen}");
    let before = users();
    world.run(&["add", "Add a file", "--wait"]);
    let run = world.show("TICK-1-r1");
    assert_eq!(text(&run["state"]), "merged", "{}", world.say(&["logs", "TICK-1", "--tail", "99"]));
    assert!(items(&run["executions"]).iter().all(|it| it["sandboxed"] == true));
    assert_eq!(users(), before, "the user's own caches are as they were");
    assert_has(world.say(&["doctor"]), "a command ran in it");
    // The next sandbox has the cache.
    drop(_registry);
    world.say(&["sandbox", "--", "sh", "-ec", cached]);
}

#[test]
#[ignore = "needs bubblewrap and npm"]
fn node() {
    let make = r#"mkdir $OUT/package; cd $OUT
echo '{"name":"two","version":"1.0.0"}' >package/package.json; echo 'module.exports = 2' >package/index.js
tar -czf site/two.tgz package; cd - >/dev/null
echo '{"name":"two","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"two","version":"1.0.0","dist":{"tarball":"http://127.0.0.1:4873/two.tgz"}}}}' >$OUT/site/two
printf 'registry=http://127.0.0.1:4873\naudit=false\nupdate-notifier=false\n' >~/.npmrc
echo '{"name":"app","scripts":{"test":"node test.js"},"dependencies":{"two":"1"}}' >package.json
echo 'require("assert").equal(require("two"), 2)' >test.js; echo 'npm test' >check.sh; echo node_modules >.gitignore"#;
    isolated(|| {
        goes_from_init_to_a_merge(
            make,
            "npm install; rm -r node_modules",
            "npm ci --offline; npm test",
        )
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn rust() {
    let make = r#"package() { mkdir -p $1/src; printf '[package]\nname="%s"\nversion="1.0.0"\nedition="2021"\n' $2 >$1/Cargo.toml; }
package $OUT/two-1.0.0 two; echo 'pub const IT: u8 = 2;' >$OUT/two-1.0.0/src/lib.rs
mkdir -p $OUT/site/3/t ~/.cargo; tar -czf $OUT/site/two.crate -C $OUT two-1.0.0
echo '{"dl":"http://127.0.0.1:4873/{crate}.crate"}' >$OUT/site/config.json
echo '{"name":"two","vers":"1.0.0","deps":[],"features":{},"cksum":"'$(sha256sum <$OUT/site/two.crate | cut -c-64)'"}' >$OUT/site/3/t/two
printf '[source.crates-io]\nreplace-with="own"\n[source.own]\nregistry="sparse+http://127.0.0.1:4873/"\n' >~/.cargo/config.toml
package . app; printf '[dependencies]\ntwo="1"\n' >>Cargo.toml
echo '#[test] fn it() { assert_eq!(two::IT, 2) }' >src/lib.rs; echo 'cargo test' >check.sh; echo target >.gitignore"#;
    isolated(|| goes_from_init_to_a_merge(make, "cargo fetch", "cargo test --offline"));
}

#[test]
#[ignore = "needs bubblewrap and pytest"]
fn python() {
    let make = r#"mkdir tests; echo '[tool.pytest.ini_options]' >pyproject.toml; echo 'def test_it(): assert 1 + 1 == 2' >tests/test_it.py
echo 'python3 -m pytest' >check.sh; printf '__pycache__\n.pytest_cache\n' >.gitignore"#;
    isolated(|| goes_from_init_to_a_merge(make, ":", "python3 -m pytest"));
}
