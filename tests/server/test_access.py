"""Who may call the server, and what they can make it read. Every address here is a server that the test started."""

import io
import shutil
import tempfile
from http.server import BaseHTTPRequestHandler

import helpers
import openai
import pytest
import requests
import torch
from PIL import Image
from serving import CLIP, ask, chat_pipeline, data_url, served, text_of, user, video_part

from video_llms import ServerSettings
from video_llms.media import write_video

PAGE = "http://localhost:3000"


@pytest.fixture(scope="module")
def qa():
    return chat_pipeline()


@pytest.fixture(scope="module")
def site():
    """A web server with a video at every path, and the paths that it was asked for."""
    asked = []
    redirects = {"/videos/moved": "clip.mp4", "/videos/escape": "/private/clip.mp4", "/videos/loop": "loop"}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(302 if self.path in redirects else 200)
            self.send_header("Location", redirects.get(self.path, ""))
            self.end_headers()
            self.wfile.write(b"x" * (2**20 + 1) if self.path.endswith("large") else CLIP.read_bytes())

        def log_message(self, *_):
            pass

    with helpers.serve(Handler) as url:
        yield url, asked


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("files")
    for name in ("videos/clip.mp4", "videos/leaky.mp4", "videos-private/clip.mp4"):
        (root / name).parent.mkdir(exist_ok=True)
        shutil.copy(CLIP, root / name)
    (root / "videos-private/notes.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nA secret.\n")
    (root / "videos/link.mp4").symlink_to(root / "videos-private/clip.mp4")
    (root / "videos/linked").symlink_to(root / "videos-private")
    (root / "videos/leaky.srt").symlink_to(root / "videos-private/notes.srt")
    return root


@pytest.fixture(scope="module")
def client(qa, site, root):
    allowed = {"allow_folders": [root / "videos"], "allow_urls": [f"{site[0]}/videos"], "allow_origins": [PAGE]}
    with served(qa, max_upload=1, max_minutes=1, **allowed) as client:
        yield client


def refusal(client, part):
    with pytest.raises(openai.APIStatusError) as caught:
        ask(client, part=part if isinstance(part, dict) else video_part(part))
    return caught.value


def post(client, path="chat/completions", **options):
    options.setdefault("json", {"messages": [user("Who?", video_part())]})
    return requests.post(f"{client.base_url}{path}", timeout=60, **options)


def test_by_default_no_file_or_url_is_opened(qa, site):
    url, asked = site
    asked.clear()
    with served(qa) as client:
        assert client.base_url.host == "127.0.0.1"
        for name in (CLIP.as_uri(), CLIP.with_name("absent.mp4").as_uri(), f"{url}/videos/clip.mp4"):
            assert refusal(client, name).code == "source_not_allowed"
        for part in (
            video_part(str(CLIP)),
            {"type": "image_url", "image_url": {"url": f"{url}/videos/frame.png"}},
            {"type": "file", "file": {"file_id": str(CLIP)}},
            {"type": "file", "file": {"file_data": f"{url}/videos/clip.mp4"}},
        ):
            assert refusal(client, part).status_code == 400
    assert asked == []


def test_only_files_inside_a_listed_folder_are_read(client, root):
    assert text_of(ask(client, part=video_part(f"file://{root}/videos/clip.mp4"))) == text_of(ask(client))
    outside = ("videos-private/clip.mp4", "videos/../videos-private/clip.mp4", "videos/%2e%2e/videos-private/clip.mp4")
    for name in (*outside, "videos/link.mp4", "videos/linked/clip.mp4", "videos/leaky.mp4", "videos/%00"):
        assert refusal(client, f"file://{root}/{name}").code == "source_not_allowed", name
    for name in ("videos", "videos/absent.mp4"):
        assert "no such file" in refusal(client, f"file://{root}/{name}").message


def test_only_listed_urls_are_fetched_even_after_a_redirect(client, site):
    url, asked = site
    assert text_of(ask(client, part=video_part(f"{url}/videos/moved"))) == text_of(ask(client))
    assert "too many redirects" in refusal(client, f"{url}/videos/loop").message
    assert refusal(client, f"{url}/videos/large").status_code == 413

    asked.clear()
    paths = (
        "videos-private/a",
        "videos/../private/a",
        "videos/%2e%2e/private/a",
        "videos/..%2fprivate",
        "videos/..;/a",
    )
    for path in (*paths, "videos/%252e%252e/a", "videos/a\\..\\..\\private", "videos/escape"):
        assert refusal(client, f"{url}/{path}").code == "source_not_allowed", path
    with helpers.serve(BaseHTTPRequestHandler) as other:
        for name in (f"{other}/videos/a", f"{url}@{other.removeprefix('http://')}/videos/a"):
            assert refusal(client, name).code == "source_not_allowed"
    assert asked == ["/videos/escape"]


def test_a_playlist_cannot_open_a_file_or_a_url(client, site, root):
    url, asked = site
    asked.clear()
    for target in (f"{url}/private/clip.ts", root / "videos-private/clip.mp4"):
        hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{target}\n#EXT-X-ENDLIST\n"
        for playlist in (hls, f"ffconcat version 1.0\nfile '{target}'\n"):
            assert "is a playlist" in refusal(client, playlist.encode()).message
            with pytest.raises(openai.BadRequestError, match="is a playlist"):
                client.files.create(file=("clip.m3u8", playlist.encode()), purpose="user_data")
    assert asked == []


def test_a_web_page_cannot_use_a_server_that_has_no_key(client):
    for headers, code in (
        ({"Host": "rebound.example"}, "host_not_allowed"),
        ({"Host": "localhost.example"}, "host_not_allowed"),
        ({"Origin": "https://site.example"}, "origin_not_allowed"),
        ({"Origin": "null"}, "origin_not_allowed"),
    ):
        for reply in (post(client, headers=headers), post(client, "files", headers=headers, files={"file": b"x"})):
            assert (reply.status_code, reply.json()["error"]["code"]) == (403, code)
    assert post(client, headers={"Content-Type": "text/plain"}).status_code == 415

    reply = post(client, headers={"Origin": PAGE, "Host": "localhost"})
    assert reply.ok and reply.headers["Access-Control-Allow-Origin"] == PAGE


def test_a_key_guards_all_but_the_health_check(qa):
    with served(qa, api_key="secret") as client:
        assert ask(client).choices
        assert requests.get(str(client.base_url.join("/health")), timeout=10).ok
        assert post(client, headers={"Authorization": "Bearer secret", "Host": "behind-a-proxy.example"}).ok
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="secre").models.list()
        for headers in ({}, {"Authorization": "Bearer"}, {"Authorization": "Bearer sécret"}):
            assert (
                post(client, headers=headers).status_code == post(client, "files", headers=headers).status_code == 401
            )


def test_sizes_have_limits(client, tmp_path):
    assert refusal(client, b"x" * (2**20 + 1)).status_code == 413
    assert "at most 1 MB" in refusal(client, b"x" * 2**22).message
    with pytest.raises(openai.APIStatusError, match="at most 1 MB"):
        client.files.create(file=b"x" * 2**22, purpose="user_data")
    no_length = post(client, json=None, data=iter([b" " * 2**20] * 4), headers={"Content-Type": "application/json"})
    assert no_length.json()["error"]["code"] == "too_large"

    write_video(long := tmp_path / "long.mp4", torch.zeros(70, 3, 16, 16, dtype=torch.uint8), 1)
    assert "lasts 1.2 minutes" in refusal(client, long).message
    Image.new("1", (12_000, 12_000)).save(png := io.BytesIO(), "PNG")
    with pytest.warns(Image.DecompressionBombWarning):
        assert refusal(client, {"type": "image_url", "image_url": {"url": data_url(png.getvalue())}}).status_code == 413


def test_what_is_not_a_request_gets_openais_shape_too(client):
    json_type = {"Content-Type": "application/json"}
    replies = [post(client, json=None, data=body, headers=json_type) for body in (b"{", b"[]", b"[" * 9999, b"\xff")]
    replies += [post(client, "files"), post(client, "embeddings"), post(client, "models")]
    assert [reply.status_code for reply in replies] == [400] * 5 + [404, 405]
    assert all(reply.json()["error"]["type"] == "invalid_request_error" for reply in replies)


def test_old_videos_make_room_and_all_go_when_the_server_stops(qa, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with served(qa, max_upload=1) as client:
        for number in range(10):
            client.files.create(file=CLIP.read_bytes() + b"\0\0\0\x09free" + bytes([number]), purpose="user_data")
        refusal(client, b"not a video")
        assert len(list(tmp_path.glob("*/*"))) == 8
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "settings",
    [{"allow_folders": "/videos"}, {"allow_folders": [""]}, {"allow_urls": ["videos"]}, {"allow_origins": ["*"]}],
    ids=str,
)
def test_a_list_that_would_allow_too_much_is_refused(settings):
    with pytest.raises((TypeError, ValueError), match=r"must be a list|no such folder|as in http"):
        ServerSettings(**settings)
