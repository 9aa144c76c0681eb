import cv2
import numpy as np
import pytest

from mmid.models.face_embedding.crop import CROP_PIXELS, MARGIN_PIXELS
from mmid.vision.alignment import LANDMARK_TEMPLATE, align_face, warp_image


@pytest.mark.parametrize(("degrees", "scale"), [(0, 1), (30, 2), (-75, 5)])
def test_align_face_maps_landmarks_to_template(degrees, scale):
    rotation = cv2.getRotationMatrix2D((0, 0), degrees, scale)[:, :2]
    landmarks = (LANDMARK_TEMPLATE - 56) @ rotation.T + 400
    image = np.zeros((800, 800, 3), np.uint8)
    for index, point in enumerate(landmarks):
        cv2.circle(image, point.round().astype(int).tolist(), 4 * scale, (50 * (index + 1),) * 3, cv2.FILLED)
    crop = align_face(image, landmarks)
    assert crop.shape == (CROP_PIXELS, CROP_PIXELS, 3)
    columns, rows = (LANDMARK_TEMPLATE + MARGIN_PIXELS).round().astype(int).T
    assert crop[rows, columns, 0].tolist() == [50, 100, 150, 200, 250]


def test_downscaled_region_equals_area_average_and_matrix_is_unchanged():
    image = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    # Maps the center of each 4x4 block to an output pixel, starting at block (30, 20).
    matrix = np.array([[0.25, 0, -30.375], [0, 0.25, -20.375]])
    original_matrix = matrix.copy()
    block_means = image.reshape(100, 4, 100, 4, 3).mean((1, 3))
    np.testing.assert_allclose(warp_image(image, matrix, (16, 12)), block_means[20:32, 30:46], atol=1)
    assert np.array_equal(matrix, original_matrix)


def test_pixels_outside_the_image_are_black():
    assert not warp_image(np.full((40, 40, 3), 255, np.uint8), np.array([[0.2, 0, 50], [0, 0.2, 50]]), (8, 8)).any()
