//! An HTTP client that sends just what it is told to.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

pub struct Response {
    pub status: u16,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    body: BufReader<TcpStream>,
}

/// `line` is a method and a path. `Host` and `Content-Length` are added unless they are given.
pub fn request(address: &str, line: &str, headers: &[(&str, &str)], body: &str) -> Response {
    let length = body.len().to_string();
    let mut all = BTreeMap::from([("Host", address), ("Content-Length", &length)]);
    all.extend(headers.iter().copied());
    let all: String = all.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    // The server may answer and hang up before it has read all.
    let _ = stream.write_all(format!("{line} HTTP/1.1\r\n{all}\r\n{body}").as_bytes());

    let mut body = BufReader::new(stream);
    let lines = body.by_ref().lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let headers = head.iter().filter_map(|line| line.split_once(':'));
    let headers = headers.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect();
    Response { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), headers, body }
}

impl Response {
    fn read(&mut self, length: usize) -> String {
        let mut bytes = vec![0; length];
        self.body.read_exact(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    pub fn text(mut self) -> String {
        self.read(self.headers["content-length"].parse().unwrap())
    }

    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The next server-sent event, after checking its id. `None` once the stream has ended.
    pub fn event(&mut self) -> Option<Value> {
        loop {
            let mut size = String::new();
            self.body.read_line(&mut size).unwrap();
            let size = usize::from_str_radix(size.trim(), 16).ok().filter(|size| *size > 0)?;
            let message = self.read(size + 2);
            let field = |name| message.lines().find_map(|line| line.strip_prefix(name));
            if let Some(data) = field("data: ") {
                let event: Value = serde_json::from_str(data).unwrap();
                assert_eq!(field("id: "), Some(&*event["seq"].to_string()));
                return Some(event);
            }
        }
    }
}
