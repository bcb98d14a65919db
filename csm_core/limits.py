"""Every limit on what people bring, and on how long it is kept. Each is a maximum, or a range."""

# A conversation
SPEAKERS = 64
PEOPLE = 24  # who can be told apart in one recording
SPEAKER_IDS = 1000  # a fine-tuned model's speaker ids are below this
NAME_CHARACTERS = 80
LINE_CHARACTERS = 5000
SPOKEN_CHARACTERS = 4 * LINE_CHARACTERS  # of a line, with its numbers and signs in words
TRANSCRIPT_CHARACTERS = 300_000
TURNS = 5000  # in a conversation, and so in a script
TAKES = 100  # of one turn
TAKES_AT_ONCE = 3  # that one request may ask for
PAUSE_SECONDS = 60  # of one pause
LINE_PAUSE_SECONDS = 300  # of all the pauses within a line
PERSONA_CHARACTERS = 1000  # in the description of the character with whom one talks
SPEEDS = 0.25, 4  # the slowest and the fastest
DECIBELS = -20, 20  # the lowest and the highest change in level

# A script's file
SCRIPT_BYTES = 2_000_000
DOCUMENT_BYTES = 30_000_000  # of a script from Word or Excel, which may hold pictures
DOCUMENT_MARKUP = 2_000_000  # XML elements and attributes, or RTF groups, in such a script
XML_DEPTH = 256
XML_NAMESPACE_CHARACTERS = 200  # Office's own have fewer than 100
ROW_ELEMENTS = 100_000  # XML elements in one row of a workbook
SCRIPT_TABLES = 5000  # or sheets of a workbook
SCRIPT_CELLS = 2_000_000  # in all of a script's tables, with the empty ones
MARKDOWN_BLOCKS = 150_000  # paragraphs, list items, and the rows and cells of tables

# Uploads, projects and requests
UPLOAD_BYTES = 2_500_000_000
RECORDING_SECONDS = 3 * 3600
PROJECT_BYTES = 4_000_000_000  # packed or unpacked
PROJECT_INDEX_BYTES = 50_000_000  # of project.json, which holds everything but the audio
PROJECT_RECORDS = 500_000  # objects and lists in that index
PROJECT_PACKING = 20  # A project's sound may unpack to this many times the project's size.
REQUEST_BYTES = 30_000_000  # of any body that isn't an upload
ENGINE_BODY_BYTES = 4 * REQUEST_BYTES  # of request bodies that an engine holds in memory at once
CONTEXT_TURNS = 30  # in a request to the speech API
CONTEXT_TURN_SECONDS = 300  # of each of those turns

# The engine
SLOTS = 8  # lines that are spoken together
SHARED_SLOTS = 64  # the same, on a GPU that many people use
QUEUE = 64  # lines that wait for the engine

# How long the studio waits, and how long it keeps things
STALLED_SECONDS = 60  # after which a caller that has stopped reading or sending is given up
CHAT_SECONDS = 90  # for an answer, since a chat server may first have to load its model
TALK_IDLE_SECONDS = 600  # after which a talk in which nothing is said ends
UNDO_STEPS = 200
UNDO_SECONDS = 3600  # after which what was deleted leaves the disk
RENDER_RETENTION_SECONDS = 7 * 24 * 3600  # how long a rendered script's takes are kept

# Each visitor of a shared host
VISITOR_LINES = 4  # that are spoken at once, for the page, the APIs and Talk together
VISITOR_UPLOADS = 4  # that are arriving or being read
VISITOR_EXPORTS = 4  # that are under way
VISITOR_TRANSCRIPTIONS = 16  # that are under way through the API
VISITOR_WORD_TIMES = 6  # requests, each of which holds one of the server's threads
VISITOR_WORK_BYTES = 2_000_000_000  # of temporary files: uploads, and recordings that are decoded
VISITOR_BYTES = 1_000_000_000  # of their workspace, of which a tenth may be text
VISITOR_IDLE_SECONDS = 7 * 24 * 3600  # without a visit, after which their workspace is removed
