from video_llms import *  # noqa: F403
