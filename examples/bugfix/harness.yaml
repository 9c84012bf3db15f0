agent: claude

blocks:
  gates:
    g2:
      - run: python3 -m unittest
