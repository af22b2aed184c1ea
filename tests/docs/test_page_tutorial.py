import pytest

# Plays the tutorial's client with no screen: it points the mouse at the coin until it has scored.
PLAYER = """
import runpy, pygame

draw, caption = pygame.draw.circle, pygame.display.set_caption

def circle(screen, colour, place, radius):
    if colour == "gold":
        pygame.mouse.get_pos = lambda: place
    draw(screen, colour, place, radius)

def set_caption(text):
    caption(text)
    if not text.startswith("You: 0"):
        print(text)
        pygame.event.post(pygame.event.Event(pygame.QUIT))

pygame.draw.circle, pygame.display.set_caption = circle, set_caption
runpy.run_path("client.py")
"""


@pytest.mark.slow
@pytest.mark.runs("docs/tutorial.md", "messages.py", "server.py", "client.py")
def test_the_tutorials_game_can_be_played(page):
    server = page.start("server.py")
    assert "You: 1  Best: 1" in page.run("-c", PLAYER, server.line())
    assert server.line() == "Player 1 left. The other side closed the connection."
