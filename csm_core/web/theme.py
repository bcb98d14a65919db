"""The studio's look, as a Gradio theme. Our own components take their colours from it."""

from pathlib import Path
from typing import NamedTuple

import gradio as gr

#: This goes into the page's head, since Gradio rewrites the selectors of what it gets as `css`.
STYLE = f"<style>{Path(__file__).with_name('theme.css').read_text('utf-8')}</style>"


class Colour(NamedTuple):
    """One colour of the palette, in the light and in the dark mode."""

    light: str
    dark: str


PAGE = Colour("#fdfcfa", "#161718")
PANEL = Colour("#f4f2ee", "#1d1f20")
CONTROL = Colour("#ffffff", "#252729")
BORDER = Colour("#e2dfd8", "#35383a")
TEXT = Colour("#22211f", "#e9e8e5")
FAINT_TEXT = Colour("#66635d", "#a5a4a0")
ACCENT = Colour("#00706a", "#55cdc1")
SOFT_ACCENT = Colour("#dfeae6", "#223433")
TRANSPARENT = Colour("transparent", "transparent")

#: The variables of Gradio's theme that get each colour.
VARIABLES = {
    PAGE: [
        "body_background_fill",
        "background_fill_primary",
        "button_primary_text_color",
        "button_primary_text_color_hover",
    ],
    PANEL: [
        "background_fill_secondary",
        "button_secondary_background_fill_hover",
        "checkbox_label_background_fill_hover",
        "code_background_fill",
    ],
    CONTROL: [
        "input_background_fill",
        "input_background_fill_focus",
        "input_background_fill_hover",
        "button_secondary_background_fill",
        "checkbox_label_background_fill",
        "checkbox_background_color",
    ],
    BORDER: [
        "border_color_primary",
        "input_border_color",
        "button_secondary_border_color",
        "checkbox_label_border_color",
        "block_border_color",
    ],
    TEXT: [
        "body_text_color",
        "block_title_text_color",
        "button_secondary_text_color",
        "checkbox_label_text_color",
        "checkbox_label_text_color_selected",
        "accordion_text_color",
    ],
    FAINT_TEXT: [
        "body_text_color_subdued",
        "block_info_text_color",
        "block_label_text_color",
        "input_placeholder_color",
        "checkbox_border_color",
    ],
    ACCENT: [
        "button_primary_background_fill",
        "button_primary_background_fill_hover",
        "slider_color",
        "button_primary_border_color",
        "checkbox_background_color_selected",
        "input_border_color_focus",
        "checkbox_border_color_selected",
        "checkbox_label_border_color_selected",
    ],
    SOFT_ACCENT: ["checkbox_label_background_fill_selected", "color_accent_soft"],
    TRANSPARENT: ["block_background_fill", "block_label_background_fill"],
}


def studio_theme() -> gr.Theme:
    """Make the theme that the page is launched with."""
    colours = {}
    for colour, variables in VARIABLES.items():
        for variable in variables:
            colours[variable] = colour.light
            colours[f"{variable}_dark"] = colour.dark
    base = gr.themes.Base(
        primary_hue="teal",
        secondary_hue="teal",
        neutral_hue="stone",
        font=["system-ui", "sans-serif"],  # Gradio's own would be fetched from Google.
        font_mono=["ui-monospace", "monospace"],
    )
    return base.set(
        **colours,
        body_text_size="15px",
        block_border_width="0px",
        block_padding="0px",
        block_title_text_weight="500",
        form_gap_width="1rem",
        input_border_width="1px",
        input_padding="0.5rem 0.7rem",
        input_radius="0.55rem",
        input_shadow_focus="none",
        input_text_size="15px",
        checkbox_label_border_width="1px",
        button_border_width="1px",
        button_large_padding="0.45rem 1.1rem",
        button_large_radius="0.55rem",
        button_large_text_size="15px",
        button_large_text_weight="500",
        button_medium_radius="0.55rem",
        button_medium_text_weight="500",
    )
