"""The tabs of the page, each made of Gradio's components."""
