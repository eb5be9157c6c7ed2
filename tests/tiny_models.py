"""Real architectures with tiny random weights."""

import torch
import transformers as hf

from video_llms.models import ARCHITECTURES
from video_llms.pipelines import DEFAULT_MODEL
from video_llms.text import train_tokenizer

TEXTS = ["What colour is the ball?", "Who is there?", "red", "green", "blue", "user assistant"] * 2
TEXT_SIZES = {
    "vocab_size": 320,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "initializer_range": 0.3,
    "max_position_embeddings": 2048,
}
QWEN_VISION = {
    "depth": 1,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_heads": 2,
    "out_hidden_size": 32,
    "initializer_range": 0.2,
}


def chat_template(video):
    return (
        "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
        "{{ part.text if part.type == 'text' else '" + video + "' }}{% endfor %}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


def chat_tokenizer(*special):
    tokenizer = train_tokenizer(TEXTS)
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>", "extra_special_tokens": ["<|im_start|>", *special]})
    return tokenizer


def finish(model_class, config, processor, **generation):
    torch.manual_seed(0)
    model = model_class(config).eval()
    model.generation_config = hf.GenerationConfig(
        eos_token_id=processor.tokenizer.eos_token_id, pad_token_id=0, **generation
    )
    return model, processor


def qwen_parts(processor_class, video_processor):
    tokens = {
        "vision_start": "<|vision_start|>",
        "vision_end": "<|vision_end|>",
        "image": "<|image_pad|>",
        "video": "<|video_pad|>",
    }
    tokenizer = chat_tokenizer(*tokens.values())
    template = chat_template("<|vision_start|><|video_pad|><|vision_end|>")
    processor = processor_class(hf.Qwen2VLImageProcessor(), tokenizer, video_processor, chat_template=template)
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    ids = {f"{name}_token_id": tokenizer.convert_tokens_to_ids(token) for name, token in tokens.items()}
    return processor, {**TEXT_SIZES, "rope_parameters": rope, "bos_token_id": None, "eos_token_id": None}, ids


def qwen2_5_vl():
    """Its positions are three-dimensional, and depend on the frames' times."""
    video_processor = hf.Qwen2VLVideoProcessor(size={"shortest_edge": 56 * 56, "longest_edge": 112 * 112})
    processor, text, ids = qwen_parts(hf.Qwen2_5_VLProcessor, video_processor)
    config = hf.Qwen2_5_VLConfig(text_config=text, vision_config={**QWEN_VISION, "fullatt_block_indexes": [0]}, **ids)
    return finish(hf.Qwen2_5_VLForConditionalGeneration, config, processor, repetition_penalty=1.3)


def qwen3_5():
    """It writes timestamps into the prompt, and has recurrent layers, which no mask can steer."""
    video_processor = hf.Qwen3VLVideoProcessor(size={"shortest_edge": 64 * 64, "longest_edge": 8 * 96 * 96})
    processor, text, ids = qwen_parts(hf.Qwen3VLProcessor, video_processor)
    text["rope_parameters"]["partial_rotary_factor"] = 1.0
    text |= {"head_dim": 16, "layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 8}
    text |= {"linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 2}
    return finish(
        hf.Qwen3_5ForConditionalGeneration,
        hf.Qwen3_5Config(text_config=text, vision_config=QWEN_VISION, **ids),
        processor,
    )


def llava_onevision(**text):
    tokenizer = chat_tokenizer("<image>", "<video>")
    processor = hf.LlavaOnevisionProcessor(
        hf.LlavaOnevisionImageProcessor(),
        tokenizer,
        hf.LlavaOnevisionVideoProcessor(size={"height": 32, "width": 32}),
        num_image_tokens=16,
        chat_template=chat_template("<video>\n"),
    )
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.LlavaOnevisionConfig(
        text_config=hf.Qwen2Config(**TEXT_SIZES, **text),
        vision_config=hf.SiglipVisionConfig(**vision, image_size=32, patch_size=8, vision_use_head=False),
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
        video_token_index=tokenizer.convert_tokens_to_ids("<video>"),
    )
    return finish(hf.LlavaOnevisionForConditionalGeneration, config, processor)


def sliding_window():
    return llava_onevision(use_sliding_window=True, sliding_window=24, max_window_layers=1)


def smolvlm():
    """With the default model's own processor, which is a download."""
    processor, config = hf.AutoProcessor.from_pretrained(DEFAULT_MODEL), hf.AutoConfig.from_pretrained(DEFAULT_MODEL)
    config.text_config.update(TEXT_SIZES | {"vocab_size": config.text_config.vocab_size, "head_dim": 16})
    config.vision_config.update(
        {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    )
    return finish(hf.SmolVLMForConditionalGeneration, config, processor)


def owlv2():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.Owlv2Config(
        text_config=sizes, vision_config=sizes | {"image_size": 32, "patch_size": 8}, projection_dim=16
    )
    images = hf.Owlv2ImageProcessor(size={"height": 32, "width": 32})
    torch.manual_seed(0)
    return hf.Owlv2ForObjectDetection(config), hf.Owlv2Processor(
        images, hf.AutoTokenizer.from_pretrained("google/owlvit-base-patch32")
    )


def grounding_dino():
    backbone = hf.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4])
    text = hf.BertConfig(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
    sizes = {
        "d_model": 32,
        "num_queries": 8,
        "encoder_layers": 1,
        "decoder_layers": 2,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
    }
    images = hf.GroundingDinoImageProcessor(size={"shortest_edge": 128, "longest_edge": 256})
    torch.manual_seed(0)
    model = hf.GroundingDinoForObjectDetection(
        hf.GroundingDinoConfig(backbone_config=backbone, text_config=text, **sizes)
    )
    return model, hf.GroundingDinoProcessor(images, hf.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased"))


def our_model(architecture, **overrides):
    torch.manual_seed(0)
    return ARCHITECTURES[architecture].build("tiny", texts=TEXTS, **overrides)


def resnet_vllm(**overrides):
    return our_model("resnet-vllm", **overrides)


def itercotok(**overrides):
    return our_model("itercotok", **overrides)


def mvgpt(**overrides):
    return our_model("mvgpt", **overrides)


def valor(**overrides):
    return our_model("valor", **overrides)


def tubedetr(**overrides):
    return our_model("tubedetr", **overrides)


def grounded_qa(**overrides):
    return our_model("grounded-qa", **overrides)


def reference_clip():
    return (torch.arange(4 * 3 * 32 * 32) * 7 % 251).byte().view(4, 3, 32, 32)


def save(parts, folder):
    for part in parts:
        part.save_pretrained(folder)
    return folder


HUB_MODELS = [qwen2_5_vl, qwen3_5, llava_onevision, sliding_window]
OUR_MODELS = [resnet_vllm, itercotok, mvgpt, valor]  # those that answer questions
ALL_OUR_MODELS = [*OUR_MODELS, tubedetr, grounded_qa]
