"""The demo's page."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from .actions import Actions, html
from .visits import Visit, Visits

COOKIE = "video_llms_visitor"  # set by head.html
# Tokenizers are not safe across threads, so the model serves one visitor at a time.
ONE_AT_A_TIME: dict[str, Any] = {"concurrency_id": "model", "concurrency_limit": 1, "show_progress": "minimal"}


def build_page(actions: Actions, visits: Visits, max_upload_mb: int) -> gr.Blocks:
    results: list[gr.HTML] = []

    def add_action(action: Callable[[Visit, Any], Iterator[str]], field: Any, label: str, name: str) -> None:
        def run(value: Any, request: gr.Request) -> Iterator[tuple]:
            visit = None
            try:
                visit = visits.of(str(request.session_hash))
                for fragment in action(visit, value):
                    # Once another video is uploaded, nothing about this one may show.
                    if visits.of(str(request.session_hash)) is not visit:
                        return
                    yield "", fragment
            except (ValueError, OSError) as error:
                yield html.message(visit.describe(error) if visit else error), gr.skip()

        button = gr.Button(label, variant="primary")
        results.append(result := gr.HTML(elem_id=name))
        gr.on([field.submit, button.click], run, field, [message, result], api_name=name, **ONE_AT_A_TIME)

    def upload(path: str, request: gr.Request) -> dict[Any, str]:
        try:
            visit = visits.begin(str(request.session_hash), dict(request.cookies).get(COOKIE), Path(path))
        except ValueError as error:
            return {message: html.message(error)}
        cleared = dict.fromkeys([message, player, *results], "")
        try:
            return cleared | {player: html.video(visit.url(visit.playable()), visit.name)}
        except ValueError as error:
            return cleared | {message: html.message(visit.describe(error))}

    def leave(request: gr.Request) -> None:
        visits.end(str(request.session_hash))

    with gr.Blocks(title="video-llms", analytics_enabled=False) as page, gr.Column(elem_id="app"):
        gr.Markdown(f"# video-llms\nVideos of up to {max_upload_mb:,} MB. Yours is deleted when you close this page.")
        message = gr.HTML(elem_id="message")
        with gr.Row():
            with gr.Column():
                uploader = gr.UploadButton("Upload a video")
                player = gr.HTML(elem_id="player")
            with gr.Column(), gr.Tabs():
                with gr.Tab("Ask"):
                    field = gr.Textbox(label="Question", placeholder="What is happening?", max_lines=1)
                    add_action(actions.ask, field, "Answer", "conversation")
                with gr.Tab("Captions"):
                    add_action(actions.caption, gr.Number(5, label="Seconds for each caption"), "Caption", "timeline")
                with gr.Tab("Track"):
                    field = gr.Textbox(label="What to track", placeholder="Track the dog.", max_lines=1)
                    add_action(actions.track, field, "Draw boxes", "tracked")
                with gr.Tab("Where it looked"):
                    if actions.can_explain:
                        add_action(
                            actions.explain, gr.Textbox(label="Question to explain", max_lines=1), "Show", "maps"
                        )
                    else:
                        gr.Markdown("This needs an IterCoTok model. Start the demo with `--model` and its folder.")
        uploader.upload(upload, uploader, [message, player, *results], api_name="upload", concurrency_limit=4)
        page.unload(leave)
    return page
