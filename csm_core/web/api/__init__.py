"""The HTTP APIs: the page's, OpenAI's and Gradio's."""
