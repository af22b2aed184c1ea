"""PyInstaller runs this when a game imports tickwire."""

from tickwire._pyinstaller import hidden_imports

hiddenimports = hidden_imports()
